//! What makes a list of messages one that every provider accepts.

use super::{ContentBlock, Message, Role};
use std::collections::HashMap;

/// Each call needs one result, in 'tool' messages that follow its own directly. The error is the first breach.
pub fn check_history<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Result<(), String> {
    let mut open: Vec<&str> = Vec::new();
    for message in messages {
        if message.role != Role::Tool {
            all_have_results(&open)?;
        }
        for block in &message.content {
            match (block, message.role) {
                (ContentBlock::ToolUse { id, .. }, Role::Assistant) if open.contains(&id.as_str()) => {
                    return Err(format!("two tool calls share the id {id:?}"));
                }
                (ContentBlock::ToolUse { id, .. }, Role::Assistant) => open.push(id),
                (ContentBlock::ToolUse { .. }, _) => return Err("only an 'assistant' message may call a tool".into()),
                (ContentBlock::ToolResult { tool_use_id, .. }, Role::Tool) => {
                    let at = open.iter().position(|id| id == tool_use_id);
                    open.remove(at.ok_or_else(|| format!("the result for {tool_use_id:?} answers no open call"))?);
                }
                (ContentBlock::ToolResult { .. }, _) => return Err("a tool_result needs the role 'tool'".into()),
                (_, Role::Tool) => return Err("a 'tool' message may hold only tool_result blocks".into()),
                _ => {}
            }
        }
    }
    all_have_results(&open)
}

fn all_have_results(open: &[&str]) -> Result<(), String> {
    open.first().map_or(Ok(()), |id| Err(format!("no result directly follows the tool call {id:?}")))
}

/// Passes each call's id through `claim`, and keeps results paired with their calls.
pub fn rename_calls(messages: &mut [Message], mut claim: impl FnMut(&str) -> String) {
    let mut renamed = HashMap::new();
    for block in messages.iter_mut().flat_map(|message| &mut message.content) {
        match block {
            ContentBlock::ToolUse { id, .. } => {
                let claimed = claim(id);
                renamed.insert(std::mem::replace(id, claimed.clone()), claimed);
            }
            ContentBlock::ToolResult { tool_use_id, .. } => {
                if let Some(claimed) = renamed.get(tool_use_id) {
                    tool_use_id.clone_from(claimed);
                }
            }
            _ => {}
        }
    }
}

/// The bytes of text and media in `content`.
pub fn content_size(content: &[ContentBlock]) -> usize {
    let size = |block: &ContentBlock| match block {
        ContentBlock::Text { text, .. } | ContentBlock::Thinking { text, .. } => text.len(),
        ContentBlock::Image(media) | ContentBlock::File(media) => {
            media.data.as_deref().into_iter().chain(&media.url).map(String::len).sum()
        }
        ContentBlock::ToolUse { input, .. } => super::json_size(input),
        ContentBlock::ToolResult { content, .. } => content_size(content),
    };
    content.iter().map(size).sum()
}

/// If the text in `content` is over `most` bytes in all, it is cut and becomes one block, where the first was.
pub fn cap_text(content: &mut Vec<ContentBlock>, most: usize) {
    if text_size(content) > most {
        let text = cut_text(super::text_of(content), most);
        replace_text(content, text);
    }
}

fn is_text(block: &ContentBlock) -> bool {
    matches!(block, ContentBlock::Text { .. })
}

pub fn text_size(content: &[ContentBlock]) -> usize {
    content.iter().filter(|it| is_text(it)).map(|it| content_size(std::slice::from_ref(it))).sum()
}

/// Puts one block in place of all the text in `content`, where the first was.
pub fn replace_text(content: &mut Vec<ContentBlock>, text: String) {
    if let Some(first) = content.iter().position(is_text) {
        content.retain(|block| !is_text(block));
        content.insert(first, ContentBlock::text(text));
    }
}

/// Keeps the head and the tail, `most` bytes in all, and says between them what was cut.
pub fn cut_text(text: String, most: usize) -> String {
    if text.len() <= most {
        return text;
    }
    let (head, tail) = super::ends_of(&text, most);
    format!("{head}\n[... {} bytes were cut here ...]\n{tail}", text.len() - head.len() - tail.len())
}
