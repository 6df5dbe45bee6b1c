//! Why the engine could not do what was asked. Errors of steps are data, and never appear here.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] retoma_store::Error),
    /// A setting, a secret or the key is missing or wrong.
    #[error("{0}")]
    Setup(String),
    #[error("there is no run `{0}` in this store")]
    NoSuchRun(String),
    /// The run has no such signal or question.
    #[error("{0}")]
    NotFound(String),
    /// An answer does not fit its question.
    #[error("{0}")]
    Invalid(String),
    /// The run is not in a state for this.
    #[error("{0}")]
    Refused(String),
    #[error("{}", retoma_host::explain_refusal(.0))]
    ResumeRefused(Box<retoma_machine::Refusal>),
    #[error("the stored state of run {run} cannot be read: {cause}")]
    Damaged { run: String, cause: String },
    /// A report or an export cannot be written.
    #[error("{0}")]
    File(String),
    /// The actor may not do this.
    #[error("{0}")]
    Forbidden(String),
    #[error("too many attempts to sign in; wait a minute")]
    TooManyAttempts,
    #[error("the run can go on only on the node that has its files, since {0}")]
    FilesElsewhere(String),
    #[error("the queue of runs is at {}", crate::MAX_QUEUED)]
    QueueFull,
    #[error("the server is shutting down")]
    Draining,
}

impl Error {
    /// For `map_err`: "cannot `action` `path`: cause".
    pub(crate) fn for_file(action: &str, path: &std::path::Path) -> impl Fn(std::io::Error) -> Self + use<> {
        let context = format!("cannot {action} {}", path.display());
        move |cause| Self::File(format!("{context}: {cause}"))
    }

    pub(crate) fn damaged(run: &str, cause: impl ToString) -> Self {
        Self::Damaged { run: run.into(), cause: cause.to_string() }
    }
}
