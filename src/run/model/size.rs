//! Guesses how much of a context window a request takes. All sizes are in bytes of ordinary text.

use crate::log::{Conversation, Cuts, placed};
use crate::protocol::*;
use crate::run::context::Context;

const BYTES_PER_TOKEN: usize = 4;
/// Images and files cost far fewer tokens than their bytes suggest.
const MEDIA_SIZE: usize = 1500 * BYTES_PER_TOKEN;
/// A server wraps each part in a few tokens of its own.
pub const WRAPPING: usize = 4 * BYTES_PER_TOKEN;
/// Nothing is made smaller than this. If a server refuses so little, the history is not at fault.
pub const LEAST_ROOM: usize = 1024;

/// One block of a request.
pub struct Part<'a> {
    pub place: Place,
    pub role: Role,
    /// This is the block as the history has it, and `size` is what is left of it after its `cut`.
    pub block: &'a ContentBlock,
    pub cut: Option<&'a Cut>,
    pub size: usize,
}

impl Part<'_> {
    /// Gives the image or the file, if it is sent as one.
    pub fn media(&self) -> Option<&Media> {
        match self.block {
            ContentBlock::Image(media) | ContentBlock::File(media) if self.cut.is_none() => Some(media),
            _ => None,
        }
    }

    /// Says whether it has text that can be cut shorter.
    pub fn is_text(&self) -> bool {
        match self.block {
            _ if self.cut.is_some_and(|cut| cut.kept == 0) => false,
            ContentBlock::File(media) => media.is_text(),
            block => matches!(block, ContentBlock::Text { .. }),
        }
    }

    /// Gives the bytes that it takes on the wire, which for media are far more than its size.
    pub fn bytes(&self) -> usize {
        if self.media().is_some() { content_size(std::slice::from_ref(self.block)) } else { self.size }
    }
}

pub fn parts<'a>(conv: &'a Conversation, pieces: &'a [Piece], cuts: &'a Cuts) -> Vec<Part<'a>> {
    let parts = placed(&conv.messages, pieces).flat_map(|(first, message)| {
        message.parts().enumerate().map(move |(part, block)| {
            let place = Place { part, ..first };
            let cut = cuts.get(&place);
            let size = cut.map_or_else(|| size_of_block(block), |cut| cut.kept + cut.note.len());
            Part { place, role: message.role, block, cut, size }
        })
    });
    parts.collect()
}

fn size_of_block(block: &ContentBlock) -> usize {
    let bytes = content_size(std::slice::from_ref(block));
    match block {
        // Base64 takes four bytes for three.
        ContentBlock::File(media) if media.is_text() => bytes / 4 * 3,
        ContentBlock::Image(_) | ContentBlock::File(_) => MEDIA_SIZE,
        _ => bytes + block.server_item().map_or(0, json_size),
    }
}

pub fn total<'a>(parts: impl IntoIterator<Item = &'a Part<'a>>) -> usize {
    parts.into_iter().map(|part| part.size + WRAPPING).sum()
}

pub fn of_head(head: &RequestHead) -> usize {
    head.system.as_ref().map_or(0, String::len) + head.tools.iter().map(json_size).sum::<usize>()
}

pub fn of_tokens(tokens: u64) -> usize {
    usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN)
}

/// Gives the model's window: its `contextWindow` or what its server has stated, whichever is less.
pub fn window(cx: &Context, model: &Model) -> Option<usize> {
    learned_window(cx, model).into_iter().chain(model.context_window).min().map(of_tokens)
}

/// A user who has changed `contextWindow` since knows something newer.
fn learned_window(cx: &Context, model: &Model) -> Option<u64> {
    let learned = cx.session().windows.get(&model.name)?;
    (learned.configured == model.context_window).then_some(learned.tokens)
}

/// Records the window that the error of an overflow states, so that the next summary comes in time.
pub fn learn_window(cx: &mut Context, conv: ConversationId, model: &Model, error: &Error) {
    if let Some(tokens) = stated_window(&error.message).filter(|tokens| learned_window(cx, model) != Some(*tokens)) {
        let window = LearnedWindow { model: model.name.clone(), tokens, configured: model.context_window };
        cx.record(conv, Entry::WindowLearned(window));
    }
}

/// Gives the most that each text may have for all to fit in `room`, where short ones stay whole.
pub fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (at, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - at);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}
