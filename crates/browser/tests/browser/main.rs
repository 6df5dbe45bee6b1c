//! Real Chromium against servers on loopback.

mod actions;
mod clicks;
mod config;
mod evidence;
mod fields;
mod files;
mod frames;
mod harness;
mod navigation;
mod options;
mod processes;
mod reading;
mod scripts;
mod selectors;
mod site;
mod widgets;
mod windows;
mod writes;
