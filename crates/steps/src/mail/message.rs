//! Composes a mail.

use super::address::parse_mailboxes;
use lettre::Message;
use lettre::address::Envelope;
use lettre::message::header::{self, ContentTransferEncoding, ContentType};
use lettre::message::{Attachment, Body, Mailbox, Mailboxes, MessageBuilder, MultiPart, SinglePart};

#[derive(Clone, Debug, Default)]
pub struct Mail {
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub subject: String,
    pub text: Option<String>,
    pub html: Option<String>,
    /// File names, with their contents.
    pub attachments: Vec<(String, Vec<u8>)>,
}

impl Mail {
    /// Also returns how many of the envelope's recipients, from the first on, are those of `to`.
    pub(super) fn compose(self, from: &Mailbox) -> Result<(Message, usize), String> {
        let [to, cc, bcc] = [&self.to, &self.cc, &self.bcc].map(|list| {
            let given = list.iter().filter(|text| !text.trim().is_empty());
            given.map(|text| parse_mailboxes(text)).collect::<Result<Vec<_>, _>>().map(|lists| lists.concat())
        });
        let (to, cc, bcc) = (to?, cc?, bcc?);
        let recipients: Vec<_> = to.iter().chain(&cc).chain(&bcc).map(|mailbox| mailbox.email.clone()).collect();
        let main_count = if to.is_empty() { recipients.len() } else { to.len() };
        let subject = self.subject.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>();
        let mut builder = Message::builder().from(from.clone()).subject(subject.join(" ")).message_id(None);
        builder = builder.envelope(Envelope::new(Some(from.email.clone()), recipients).map_err(uncomposed)?);
        if !to.is_empty() {
            builder = builder.header(header::To::from(Mailboxes::from_iter(to)));
        }
        if !cc.is_empty() {
            builder = builder.header(header::Cc::from(Mailboxes::from_iter(cc)));
        }
        Ok((self.add_body(builder)?, main_count))
    }

    fn add_body(self, builder: MessageBuilder) -> Result<Message, String> {
        let mixed = MultiPart::mixed();
        let body = match (self.text, self.html) {
            (Some(text), Some(html)) => mixed.multipart(MultiPart::alternative_plain_html(text, html)),
            (None, Some(html)) => mixed.singlepart(SinglePart::html(html)),
            (text, None) if self.attachments.is_empty() => {
                return builder.singlepart(SinglePart::plain(text.unwrap_or_default())).map_err(uncomposed);
            }
            (text, None) => mixed.singlepart(SinglePart::plain(text.unwrap_or_default())),
        };
        let body =
            self.attachments.into_iter().map(attachment).try_fold(body, |body, part| part.map(|p| body.singlepart(p)));
        builder.multipart(body?).map_err(uncomposed)
    }
}

fn attachment((name, bytes): (String, Vec<u8>)) -> Result<SinglePart, String> {
    let media = mime_guess::from_path(&name).first_or_octet_stream();
    let content_type = ContentType::parse(media.as_ref()).map_err(|problem| problem.to_string())?;
    // Any other encoding would let servers change the file's line ends.
    let body = Body::new_with_encoding(bytes, ContentTransferEncoding::Base64);
    Ok(Attachment::new(name).body(body.map_err(|_| "cannot encode an attachment")?, content_type))
}

fn uncomposed(problem: lettre::error::Error) -> String {
    match problem {
        lettre::error::Error::MissingTo => "the mail has no recipient".into(),
        other => format!("cannot compose the mail: {other}"),
    }
}
