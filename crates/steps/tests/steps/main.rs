//! The work steps, against real files, servers and databases.

mod catalog;
mod file;
mod fixed;
mod harness;
mod http;
mod http_auth;
mod http_bodies;
mod http_partners;
mod http_redirects;
mod imap;
mod mail;
mod mysql;
mod ofx;
mod paging;
mod read;
mod rows;
mod sftp;
mod sheets;
mod sql;
mod sql_isolation;
mod tables;
mod write;
