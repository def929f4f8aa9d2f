//! Checks what comes from the host against the limits.

use super::limits::*;
use super::*;

/// Counts all that is stored of the messages, and not only what a model is sent.
pub fn check_messages<'a>(what: &str, messages: impl IntoIterator<Item = &'a Message>) -> Result<()> {
    let mut size = 0;
    for Message { content, id, metadata, .. } in messages {
        ID_LENGTH.check("A message's id", id.as_ref().map_or(0, String::len))?;
        size += checked_size(what, content)? + metadata.as_ref().map_or(Ok(0), |it| dict_size(what, it))?;
    }
    INPUT.check(what, size)
}

/// Refuses a text attachment that cannot be decoded, while its sender can still be told.
pub fn check_attachments(messages: &[Message]) -> Result<()> {
    for block in messages.iter().flat_map(|message| &message.content) {
        if let ContentBlock::Image(media) | ContentBlock::File(media) = block
            && let Some(Err(problem)) = media.text()
        {
            return Err(ErrorCode::InvalidArgument.error(format!(
                "The attachment {:?} cannot be read: {problem}. Send it as UTF-8, or name its encoding in `mime`, \
                 as in 'text/csv; charset=windows-1252'.",
                media.name.as_deref().unwrap_or(media.essence())
            )));
        }
    }
    Ok(())
}

/// The size of one message's content, whose calls, ids and nesting must be within their limits.
pub fn checked_size(what: &str, content: &[ContentBlock]) -> Result<usize> {
    let opaque_size = |data: &Option<serde_json::Value>| match data {
        Some(data) => check_nesting(what, data).map(|()| json_size(data)),
        None => Ok(0),
    };
    let (mut size, mut calls) = (0, 0);
    for block in content {
        size += match block {
            ContentBlock::Text { text, provider_data } | ContentBlock::Thinking { text, provider_data } => {
                text.len() + opaque_size(provider_data)?
            }
            ContentBlock::Image(Media { mime, data, url, name })
            | ContentBlock::File(Media { mime, data, url, name }) => [data.as_deref(), url.as_ref(), name.as_ref()]
                .into_iter()
                .flatten()
                .chain([mime])
                .map(String::len)
                .sum(),
            // An id that is too long is replaced, as is any other unfit one.
            ContentBlock::ToolUse { name, input, provider_data, .. } => {
                calls += 1;
                ID_LENGTH.check("The name in a tool call", name.len())?;
                arguments_size(input)? + opaque_size(provider_data)?
            }
            ContentBlock::ToolResult { content, .. } => checked_size(what, content)?,
        };
    }
    CALLS_PER_REPLY.check(what, calls).map(|()| size)
}

/// Checks a decision, or the payload that asks for one.
pub fn check_payload(what: &str, dict: &Dict) -> Result<()> {
    DECISION.check(what, dict_size(what, dict)?)
}

fn dict_size(what: &str, dict: &Dict) -> Result<usize> {
    check_dict_nesting(what, dict).map(|()| json_size(dict))
}

fn arguments_size(args: &Dict) -> Result<usize> {
    let size = dict_size("A tool call", args)?;
    TOOL_ARGUMENTS.check("A tool call", size).map(|()| size)
}

fn check_texts<'a>(what: &str, texts: impl IntoIterator<Item = &'a String>) -> Result<()> {
    INPUT.check(what, texts.into_iter().map(String::len).sum())
}

impl Start {
    /// The input and the decisions are checked where the run takes them.
    pub fn check_limits(&self) -> Result<()> {
        ID_LENGTH.check("The session id", self.session_id.len())?;
        let Opening::Run(run) = &self.opening else { return Ok(()) };
        ID_LENGTH.check("The run id", run.run_id.len())?;
        run.request_id.iter().try_for_each(|id| check_key("The request id", id))?;
        run.context.check_limits()
    }
}

/// Checks text that a store keeps in an index. PostgreSQL cannot store a NUL, and what works in one store must in all.
pub fn check_key(what: &str, key: &str) -> Result<()> {
    if key.contains('\0') {
        return Err(ErrorCode::InvalidArgument.error(format!("{what} has a NUL in it. Choose another.")));
    }
    ID_LENGTH.check(what, key.len())
}

impl RunContext {
    pub fn check_limits(&self) -> Result<()> {
        let Self { agent_name, test_id, metadata } = self;
        ID_LENGTH.check("The agent's name", agent_name.len())?;
        ID_LENGTH.check("The test id", test_id.as_ref().map_or(0, String::len))?;
        metadata.iter().try_for_each(|it| METADATA.check("The metadata", dict_size("The metadata", it)?))
    }
}

impl Setup {
    pub fn check_limits(&self) -> Result<()> {
        self.profiles().try_for_each(|profile| {
            ID_LENGTH.check("The agent's name", profile.name.len())?;
            check_texts("The system prompt", profile.system.iter().chain(&profile.description))
        })
    }
}

impl ToolSpec {
    pub fn check_limits(&self) -> Result<()> {
        ID_LENGTH.check("The tool's name", self.name.len())?;
        let what = format!("The definition of the tool {:?}", self.name);
        INPUT.check(&what, self.description.len() + dict_size(&what, &self.parameters)?)
    }
}

impl Command {
    /// A model's reply, a steer and the decisions of a `resume` are checked where the run takes them.
    pub fn check_limits(&self, what: &str) -> Result<()> {
        match self {
            Self::Reply { reply, .. } => reply.check_limits(what),
            Self::Buffer(BufferChange::Citation(it) | BufferChange::Attachment(it)) => {
                INPUT.check(what, dict_size(what, it)?)
            }
            Self::Continue { decision, .. } => check_payload("The decision", decision),
            Self::BeginCheckpoint { path, .. } => check_texts("The step's name", path.iter().map(|it| &it.name)),
            Self::EndCheckpoint { json, .. } => check_texts("The step's value", json),
            Self::Interrupt(Interrupt { kind: WaitKind::Signal, path, .. }) => {
                path.last().map_or(Ok(()), |segment| check_key("The signal's name", &segment.name))
            }
            Self::Interrupt(Interrupt { path, payload, .. }) => {
                DECISION.check("The reason", path.last().map_or(0, |segment| segment.name.len()))?;
                payload.iter().try_for_each(|payload| check_payload("The payload", payload))
            }
            _ => Ok(()),
        }
    }
}

const HOOK_CHANGE: &str = "A hook's change";

impl HostReply {
    fn check_limits(&self, what: &str) -> Result<()> {
        match self {
            Self::Prompt { system: text } | Self::ApiKey { key: text } => check_texts(what, [text]),
            Self::Approve { decision } => check_payload("The decision", decision),
            Self::Execute(output) | Self::Reconcile { finding: Reconciliation::Ended(output) } => output.check_limits(),
            Self::Input(InputReply { edits, reject, .. }) => edits.check_limits(&[reject]),
            Self::PreReasoning(reply) => {
                let copies = reply.messages.iter().flatten().filter_map(|piece| match piece {
                    Piece::Message(message) => Some(&**message),
                    Piece::Range(..) => None,
                });
                check_messages(HOOK_CHANGE, copies)?;
                let mut extra_body = reply.options.iter().flat_map(|options| &options.extra_body);
                extra_body.try_for_each(|extra| INPUT.check(HOOK_CHANGE, dict_size(HOOK_CHANGE, extra)?))?;
                reply.edits.check_limits(&[])
            }
            Self::PostReasoning(reply) => {
                check_messages(HOOK_CHANGE, reply.goto.iter().flatten().chain(&reply.message))?;
                reply.edits.check_limits(&[&reply.review])
            }
            Self::PreActing(reply) => {
                reply.args.iter().try_for_each(|args| arguments_size(args).map(drop))?;
                reply.result.iter().try_for_each(ToolOutput::check_limits)?;
                reply.edits.check_limits(&[])
            }
            Self::PostActing(reply) => {
                reply.result.iter().try_for_each(ToolOutput::check_limits)?;
                reply.edits.check_limits(&[&reply.review, &reply.finish])
            }
            _ => Ok(()),
        }
    }
}

impl ToolOutput {
    /// The content is measured later, once its text has been cut.
    fn check_limits(&self) -> Result<()> {
        let Some(UserInteraction { kind, payload }) = &self.ask else { return Ok(()) };
        ID_LENGTH.check("The question's kind", kind.len())?;
        payload.iter().try_for_each(|payload| check_payload("The question's payload", payload))
    }
}

impl HookEdits {
    /// The edits count together with the other `texts` that the same hooks gave.
    fn check_limits(&self, texts: &[&Option<String>]) -> Result<()> {
        let edits = self.system.iter().filter_map(|edit| match edit {
            SystemEdit::Set(text) => text.as_ref(),
            SystemEdit::Append(text) => Some(text),
        });
        check_texts(HOOK_CHANGE, texts.iter().copied().flatten().chain(edits))
    }
}
