//! What is known of one tab from its events: its frames, and how far each has got with loading.

use crate::agent::{self, World};
use crate::connection::{Channel, Message};
use crate::loads::{Load, Loads};
use crate::problems::Problems;
use crate::text;
use indexmap::IndexMap;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A navigation that a page asks for may be cancelled without a word, so the request alone holds only this long.
const REQUEST_HOLDS: Duration = Duration::from_secs(1);

/// The commands that apply a flow's options to a target.
pub type Setup = Arc<[(&'static str, Value)]>;

pub struct Tab {
    /// Also the id of its main frame.
    pub id: String,
    pub channel: Channel,
    /// The lines to its out-of-process frames.
    children: Vec<Channel>,
    pub frames: IndexMap<String, Frame>,
    pub url: String,
    /// The address whose error page is showing, if one is.
    pub unreachable: Option<String>,
    /// Counts the navigations of the main frame that have ended, in any way.
    pub arrivals: u64,
    pub is_parsing: bool,
    pub is_loading: bool,
    pub has_crashed: bool,
    loader: String,
    pub loads: Loads,
    pub problems: Problems,
    setup: Setup,
}

#[derive(Default)]
pub struct Frame {
    pub parent: Option<String>,
    pub world: Option<World>,
    leaving: Option<Leaving>,
}

enum Leaving {
    Requested(Instant),
    Started { loader: String },
}

impl Frame {
    /// Whether its document is about to be replaced.
    pub fn is_leaving(&self) -> bool {
        match self.leaving {
            Some(Leaving::Requested(since)) => since.elapsed() < REQUEST_HOLDS,
            Some(Leaving::Started { .. }) => true,
            None => false,
        }
    }

    /// Whether a navigation has been asked for, and its request has not yet gone out.
    pub fn is_requested(&self) -> bool {
        matches!(self.leaving, Some(Leaving::Requested(_))) && self.is_leaving()
    }

    fn end_navigation(&mut self, ended: &str) {
        self.leaving.take_if(|leaving| !matches!(leaving, Leaving::Started { loader } if loader != ended));
    }
}

impl Tab {
    pub fn attach(id: &str, channel: Channel, is_popup: bool, setup: Setup) -> Self {
        channel.post("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        prepare(&channel, &setup);
        let main = Frame { leaving: is_popup.then(|| Leaving::Requested(Instant::now())), ..Frame::default() };
        Self {
            id: id.into(),
            channel,
            children: Vec::new(),
            frames: [(id.into(), main)].into(),
            url: String::new(),
            unreachable: None,
            arrivals: 0,
            is_parsing: false,
            is_loading: false,
            has_crashed: false,
            loader: String::new(),
            loads: Loads::default(),
            problems: Problems::default(),
            setup,
        }
    }

    pub fn owns(&self, session: &str) -> bool {
        self.channels().any(|channel| *channel.session == *session)
    }

    pub fn main(&self) -> &Frame {
        &self.frames[0]
    }

    /// The request that brought the document now showing.
    pub fn load(&self) -> Load {
        self.loads.get(&self.loader).cloned().unwrap_or_default()
    }

    /// A frame and then those around it.
    pub fn lineage<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a Frame> + use<'a> {
        std::iter::successors(self.frames.get(id), |frame| self.frames.get(frame.parent.as_ref()?))
    }

    /// Whether `frame` is `outer` or lies in it.
    pub fn is_within(&self, frame: &str, outer: &str) -> bool {
        frame == outer || self.lineage(frame).any(|frame| frame.parent.as_deref() == Some(outer))
    }

    pub fn apply(&mut self, event: &Message) {
        let (params, session) = (&event.params, &*event.session_id);
        let frame_id = text(&params["frameId"]);
        let is_main = frame_id == self.id;
        self.problems.apply(&event.method, params);
        match &*event.method {
            "Target.attachedToTarget" => self.attach_child(params),
            "Target.detachedFromTarget" => {
                self.lose_session(text(&params["sessionId"]));
                self.children.retain(|child| *child.session != params["sessionId"]);
            }
            "Inspector.targetCrashed" => {
                self.has_crashed |= *self.channel.session == *session;
                self.lose_session(session);
            }
            "Runtime.executionContextCreated" if params["context"]["name"] == agent::WORLD => {
                let world = World::new(self.channel.to_session(session), &params["context"]);
                if let Some(frame) = self.frames.get_mut(&*world.frame) {
                    frame.world = Some(world);
                }
            }
            "Runtime.executionContextDestroyed" => {
                self.forget_worlds(|world| *world.unique_id == params["executionContextUniqueId"]);
            }
            "Runtime.executionContextsCleared" => self.forget_worlds(|world| *world.channel.session == *session),
            "Page.frameAttached" => {
                self.frames.entry(frame_id.into()).or_default().parent = Some(text(&params["parentFrameId"]).into());
            }
            // A swap only moves the frame to another process.
            "Page.frameDetached" if params["reason"] != "swap" && !is_main => {
                self.frames.shift_remove(frame_id);
                self.remove_children(frame_id);
            }
            "Page.frameRequestedNavigation" if params["disposition"] == "currentTab" => {
                if let Some(frame) = self.frames.get_mut(frame_id).filter(|frame| !frame.is_leaving()) {
                    frame.leaving = Some(Leaving::Requested(Instant::now()));
                }
            }
            "Page.frameNavigated" => self.commit(&params["frame"]),
            "Page.navigatedWithinDocument" => {
                if let Some(frame) = self.frames.get_mut(frame_id) {
                    frame.end_navigation("");
                }
                if is_main {
                    self.url = text(&params["url"]).into();
                    self.arrivals += 1;
                }
            }
            "Page.domContentEventFired" if *self.channel.session == *session => self.is_parsing = false,
            "Page.frameStoppedLoading" => {
                if let Some(frame) = self.frames.get_mut(frame_id) {
                    frame.leaving.take_if(|leaving| matches!(leaving, Leaving::Started { .. }));
                }
                if is_main {
                    (self.is_parsing, self.is_loading) = (false, false);
                }
            }
            "Network.requestWillBeSent" => self.start_load(frame_id, params),
            "Network.responseReceived" if params["type"] == "Document" => self.loads.note_response(params),
            "Network.loadingFailed" if params["type"] == "Document" => self.fail_load(params),
            _ => {}
        }
    }

    fn channels(&self) -> impl Iterator<Item = &Channel> {
        std::iter::once(&self.channel).chain(&self.children)
    }

    fn attach_child(&mut self, params: &Value) {
        let child = self.channel.to_session(text(&params["sessionId"]));
        if params["targetInfo"]["type"] == "iframe" {
            prepare(&child, &self.setup);
        } else {
            child.post("Runtime.runIfWaitingForDebugger", json!({}));
        }
        self.children.push(child);
    }

    fn lose_session(&mut self, session: &str) {
        self.channel.to_session(session).abandon();
        self.forget_worlds(|world| *world.channel.session == *session);
    }

    fn forget_worlds(&mut self, is_gone: impl Fn(&World) -> bool) {
        for frame in self.frames.values_mut() {
            frame.world.take_if(|world| is_gone(world));
        }
    }

    fn remove_children(&mut self, parent: &str) {
        while let Some(at) = self.frames.values().position(|frame| frame.parent.as_deref() == Some(parent)) {
            if let Some((child, _)) = self.frames.shift_remove_index(at) {
                self.remove_children(&child);
            }
        }
    }

    fn start_load(&mut self, frame_id: &str, params: &Value) {
        self.loads.note_request(params);
        if let Some(frame) = self.frames.get_mut(frame_id).filter(|_| params["type"] == "Document") {
            frame.leaving = Some(Leaving::Started { loader: text(&params["loaderId"]).into() });
        }
    }

    fn fail_load(&mut self, params: &Value) {
        self.loads.note_error(params);
        // Other failures go on to an error page. After this one (a download, a 204) the old document stays.
        if params["errorText"] == "net::ERR_ABORTED" {
            let is_its = |leaving: &mut Leaving| matches!(leaving, Leaving::Started { loader } if *loader == params["requestId"]);
            for frame in self.frames.values_mut() {
                if frame.leaving.take_if(is_its).is_some() && frame.parent.is_none() {
                    self.arrivals += 1;
                }
            }
        }
    }

    fn commit(&mut self, committed: &Value) {
        let (id, loader) = (text(&committed["id"]), text(&committed["loaderId"]));
        self.remove_children(id);
        if let Some(frame) = self.frames.get_mut(id) {
            frame.end_navigation(loader);
        }
        if id == self.id {
            self.url = format!("{}{}", text(&committed["url"]), text(&committed["urlFragment"]));
            self.unreachable = committed["unreachableUrl"].as_str().map(Into::into);
            self.loader = loader.into();
            self.arrivals += 1;
            (self.is_parsing, self.is_loading) = (true, true);
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.channels().for_each(Channel::abandon);
    }
}

/// Sets up a target that Chromium holds paused, and lets it go.
fn prepare(channel: &Channel, setup: &Setup) {
    setup.iter().for_each(|(method, params)| channel.post(method, params.clone()));
    channel.post("Page.enable", json!({}));
    channel.post("Runtime.enable", json!({}));
    // Chromium would otherwise keep every response body for inspection.
    channel.post("Network.enable", json!({"maxTotalBufferSize": 1, "maxResourceBufferSize": 1, "maxPostDataSize": 1}));
    channel.post(
        "Page.addScriptToEvaluateOnNewDocument",
        json!({"source": *agent::SOURCE, "worldName": agent::WORLD, "runImmediately": true}),
    );
    channel.post("Target.setAutoAttach", json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true}));
    channel.post("Runtime.runIfWaitingForDebugger", json!({}));
}
