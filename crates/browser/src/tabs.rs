//! What is known of one session from the browser's events: its tabs, dialogs and downloads.

use crate::connection::{Channel, Message};
use crate::recorder::Recorder;
use crate::tab::{Setup, Tab};
use crate::text;
use serde_json::{Value, json};

/// Bounds the log of a page that raises dialogs without end.
const NOTES_KEPT: usize = 100;

pub struct Tabs {
    root: Channel,
    context: String,
    /// The session's own tab and then its pop-ups. Steps act on the last.
    pub open: Vec<Tab>,
    /// Why the browser is gone, if it is.
    pub closed: Option<String>,
    /// `None` between steps.
    pub dialog_answer: Option<DialogAnswer>,
    pub file_chooser: Option<FileInput>,
    pub recorder: Option<Recorder>,
    setup: Setup,
    pub download: Download,
    /// Log lines that wait for a step to write them.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct DialogAnswer {
    pub accepts: bool,
    pub text: Option<String>,
}

#[derive(Clone)]
pub struct FileInput {
    pub channel: Channel,
    pub node: Value,
    pub takes_several: bool,
}

#[derive(Clone)]
pub enum Download {
    Unwanted,
    Awaited,
    Running { guid: String, name: String },
    Complete { guid: String, name: String },
    Broken { name: String },
}

impl Tabs {
    pub fn new(root: Channel, context: String, setup: Setup, recorder: Option<Recorder>) -> Self {
        let download = Download::Unwanted;
        Self {
            root,
            context,
            open: Vec::new(),
            closed: None,
            dialog_answer: None,
            file_chooser: None,
            recorder,
            setup,
            download,
            notes: Vec::new(),
        }
    }

    pub fn front(&self) -> Option<&Tab> {
        self.open.last()
    }

    /// What has crashed, if anything has.
    pub fn crash(&self) -> Option<String> {
        self.closed.clone().or_else(|| self.front()?.has_crashed.then(|| "the page crashed".into()))
    }

    /// Closes the tabs from this position on.
    pub fn close_from(&mut self, first: usize) {
        for tab in self.open.drain(first.min(self.open.len())..) {
            self.root.post("Target.closeTarget", json!({"targetId": tab.id}));
        }
    }

    /// Returns whether the event was this session's.
    pub fn apply(&mut self, event: &Message) -> bool {
        if event.session_id.is_empty() {
            return self.apply_browser_event(&event.method, &event.params);
        }
        let Some(tab) = self.open.iter_mut().find(|tab| tab.owns(&event.session_id)) else { return false };
        tab.apply(event);
        if let Some(recorder) = &mut self.recorder {
            recorder.apply(event, &self.open[0].id);
        }
        match &*event.method {
            // A person who is recording answers for themselves.
            "Page.javascriptDialogOpening" if self.recorder.is_none() || self.dialog_answer.is_some() => {
                self.answer_dialog(event)
            }
            "Page.fileChooserOpened" => {
                let (channel, params) = (self.root.to_session(&event.session_id), &event.params);
                let takes_several = params["mode"] == "selectMultiple";
                self.file_chooser = Some(FileInput { channel, node: params["backendNodeId"].clone(), takes_several });
            }
            _ => {}
        }
        true
    }

    fn apply_browser_event(&mut self, method: &str, params: &Value) -> bool {
        match method {
            "Target.attachedToTarget" if params["targetInfo"]["browserContextId"] == *self.context => {
                let channel = self.root.to_session(text(&params["sessionId"]));
                let is_popup = !self.open.is_empty();
                self.open.push(Tab::attach(
                    text(&params["targetInfo"]["targetId"]),
                    channel,
                    is_popup,
                    self.setup.clone(),
                ));
            }
            "Target.detachedFromTarget" => self.open.retain(|tab| *tab.channel.session != params["sessionId"]),
            "Browser.downloadWillBegin" => self.begin_download(params),
            "Browser.downloadProgress" => match (self.download.clone(), text(&params["state"])) {
                (Download::Running { guid, name }, "completed") if guid == params["guid"] => {
                    self.download = Download::Complete { guid, name };
                }
                (Download::Running { guid, name }, "canceled") if guid == params["guid"] => {
                    self.download = Download::Broken { name };
                }
                _ => return false,
            },
            _ => return false,
        }
        true
    }

    fn begin_download(&mut self, params: &Value) {
        let Some(at) = self.open.iter().position(|tab| tab.frames.contains_key(text(&params["frameId"]))) else {
            return;
        };
        let (guid, name) = (text(&params["guid"]).to_owned(), text(&params["suggestedFilename"]).to_owned());
        self.recorder.iter_mut().for_each(Recorder::add_download);
        if matches!(self.download, Download::Awaited) {
            self.download = Download::Running { guid, name };
        } else {
            self.root.post("Browser.cancelDownload", json!({"guid": guid, "browserContextId": self.context}));
            self.note(format!("the page offered the file `{name}`, which only a `download` step saves"));
        }
        // A pop-up that was opened only for the file has nothing to show.
        if at > 0 && matches!(&*self.open[at].url, "" | "about:blank") {
            self.root.post("Target.closeTarget", json!({"targetId": self.open.remove(at).id}));
        }
    }

    /// Answered here and not by the step, so that a dialog blocks nothing even between steps.
    fn answer_dialog(&mut self, event: &Message) {
        let (kind, said) = (text(&event.params["type"]), text(&event.params["message"]));
        let given = self.dialog_answer.as_ref();
        let accept = given.is_some_and(|given| given.accepts) || matches!(kind, "alert" | "beforeunload");
        let prompt_text = given.and_then(|given| given.text.as_deref()).unwrap_or(text(&event.params["defaultPrompt"]));
        let answer = json!({"accept": accept, "promptText": prompt_text});
        self.root.to_session(&event.session_id).post("Page.handleJavaScriptDialog", answer);
        self.note(match kind {
            "alert" => format!("closed an alert: {said}"),
            "beforeunload" => "left a page that asked to stay".into(),
            _ if accept => format!("accepted a dialog: {said}"),
            _ => format!("declined a dialog (`dialog: accept` accepts it): {said}"),
        });
    }

    fn note(&mut self, line: String) {
        if self.notes.len() < NOTES_KEPT {
            self.notes.push(line);
        }
    }
}
