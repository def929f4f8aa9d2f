//! Finds a form of the history that a server will take, once no provider takes it whole.
//!
//! Servers seldom say which part they refuse, so the request is tried with less and less. The search ends: there are
//! only so many guesses at attachments, each cut of text halves the history, and each summary stands for more of it.

use super::size::{self, LEAST_ROOM, Part, WRAPPING};
use super::{Attempt, compaction, retry::Remedy};
use crate::log::{Conversation, Cuts};
use crate::protocol::*;
use crate::run::context::Context;
use std::{cmp::Reverse, collections::BTreeSet};

/// A text is never cut shorter than this, with its note.
const LEAST_TEXT: usize = 512;
/// No note is longer than this, since the name and the type in it are cut.
const NOTE_SIZE: usize = 256;
const MOST_NAME_BYTES: usize = 60;

/// The search for a request that one model's server takes.
#[derive(Debug)]
pub(super) struct Repair {
    pub model: Model,
    refusal: Refusal,
    /// How many of the `guesses` are used up, and those that were sent.
    guessed: usize,
    tried: BTreeSet<BTreeSet<Place>>,
    /// The latest guess left these out. The next one takes them back in.
    suspects: Vec<Cut>,
    /// These cuts stay for the rest of the search.
    cuts: Cuts,
}

impl Repair {
    pub fn new(model: Model, refusal: Refusal) -> Self {
        Self { model, refusal, guessed: 0, tried: BTreeSet::new(), suspects: Vec::new(), cuts: Cuts::new() }
    }

    pub fn after(self, refusal: Refusal) -> Self {
        Self { refusal, ..self }
    }

    /// Gives the next thing to try after the `refused` request to this model.
    pub fn next(&mut self, cx: &Context, refused: &Attempt) -> Option<Remedy> {
        let state = &cx[refused.conv];
        let cuts = state.trims.current(&self.model.name);
        let sent = size::parts(state, &refused.messages, &cuts);
        let binary = sent.iter().filter(|part| part.media().is_some() && !part.is_text());
        let is_mostly_text = binary.map(Part::bytes).sum::<usize>() * 2 < sent.iter().map(Part::bytes).sum();
        let whole = size::of_head(&refused.head) + size::total(&sent);
        let is_over_window = size::window(cx, &self.model).is_some_and(|window| whole > window);
        match self.refusal {
            Refusal::Window => self.shrink(cx, refused, &sent),
            Refusal::Size if is_mostly_text => self.shrink(cx, refused, &sent).or_else(|| self.guess(state, refused)),
            Refusal::Size => self.guess(state, refused).or_else(|| self.shrink(cx, refused, &sent)),
            Refusal::Reasoning => self.drop_reasoning(&sent).or_else(|| self.guess(state, refused)),
            Refusal::Content => self
                .guess(state, refused)
                .or_else(|| self.drop_server_work(&sent))
                // Some gateways answer an overflow with a bare 400.
                .or_else(|| is_over_window.then(|| self.shrink(cx, refused, &sent))?),
        }
    }

    fn trial(&self) -> Remedy {
        Remedy::Cuts(self.cuts.values().chain(&self.suspects).cloned().collect())
    }

    fn add(&mut self, cuts: Vec<Cut>) -> Option<Remedy> {
        let has_any = !cuts.is_empty();
        self.cuts.extend(cuts.into_iter().map(|cut| (cut.place, cut)));
        has_any.then(|| self.trial())
    }

    /// Leaves out another choice of attachments.
    fn guess(&mut self, state: &Conversation, refused: &Attempt) -> Option<Remedy> {
        let mut cuts = state.trims.proven(&self.model.name);
        cuts.extend(self.cuts.clone());
        let parts = size::parts(state, &refused.messages, &cuts);
        if parts.iter().filter(|part| part.media().is_some()).count() == self.suspects.len() {
            return None;
        }
        let suspects = guesses(&parts).into_iter().skip(self.guessed).find(|suspects| {
            self.guessed += 1;
            !suspects.is_empty() && self.tried.insert(suspects.iter().map(|part| part.place).collect())
        })?;
        self.suspects = suspects.iter().map(|part| leave_out(part, "the model's server refused it")).collect();
        Some(self.trial())
    }

    /// Signed reasoning stops being valid when, for one, the account behind a gateway changes. So do the
    /// server's own blocks and the citations that point into them.
    fn drop_reasoning(&mut self, sent: &[Part]) -> Option<Remedy> {
        let cuts = sent.iter().filter(|part| part.cut.is_none()).filter_map(|part| {
            let kept = match part.block {
                ContentBlock::Thinking { provider_data: Some(_), .. } => 0,
                ContentBlock::Text { text, .. } if part.block.has_citations() => text.len(),
                _ => return None,
            };
            Some(Cut { place: part.place, kept, note: String::new() })
        });
        self.add(cuts.collect())
    }

    /// A server may refuse its own blocks in any words, as when their container has expired. The reasoning that led
    /// to them is not valid without them.
    fn drop_server_work(&mut self, sent: &[Part]) -> Option<Remedy> {
        let is_its_work = |part: &Part| part.block.server_item().is_some() || part.block.has_citations();
        sent.iter().find(|part| part.cut.is_none() && is_its_work(part))?;
        // The attachments may have been sound, so the search among them begins again.
        (self.guessed, self.tried, self.suspects) = Default::default();
        self.drop_reasoning(sent)
    }

    /// Makes the history at most half as long, and short enough for the window if that is known.
    fn shrink(&mut self, cx: &Context, refused: &Attempt, sent: &[Part]) -> Option<Remedy> {
        // A program that turns compaction off has chosen the error over a shorter history.
        cx.setup().compaction.as_ref()?;
        if let Some(summary) = compaction::of_old_turns(cx, refused) {
            return Some(Remedy::Summary(summary));
        }
        let free = size::window(cx, &self.model).unwrap_or(usize::MAX).checked_sub(size::of_head(&refused.head))?;
        let history = Some(size::total(sent)).filter(|history| *history > LEAST_ROOM)?;
        // The rest of the window is for the reply, and for the turns after it.
        let room = (history / 2).min(free / 3 * 2).max(LEAST_ROOM);
        let cut = cut_to_fit(sent, room).and_then(|cuts| self.add(cuts));
        cut.or_else(|| compaction::of_latest_turn(cx, refused).map(Remedy::Summary))
    }
}

/// Gives the sets of attachments that may be at fault, with the smallest losses first. An old one has had a reply.
fn guesses<'a>(parts: &'a [Part<'a>]) -> [Vec<&'a Part<'a>>; 7] {
    let (old, new) = parts.split_at(parts.iter().rposition(|part| part.role == Role::Assistant).map_or(0, |at| at + 1));
    let [old, mut new] = [old, new].map(|parts| parts.iter().filter(|it| it.media().is_some()).collect::<Vec<_>>());
    new.sort_by_key(|part| Reverse(part.bytes()));
    let all = [&old[..], &new].concat();
    let is_image = |part: &&Part| part.media().is_some_and(|media| media.essence().starts_with("image/"));
    [
        // These two meet a limit on the number of attachments, or on their bytes together.
        old[..old.len().div_ceil(2)].to_vec(),
        old.clone(),
        // These two meet a limit on the size of each, or on their type.
        new.iter().take(1).copied().collect(),
        all.iter().copied().filter(|part| !is_image(part)).collect(),
        all[..old.len() + new.len() / 2].to_vec(),
        new,
        all,
    ]
}

/// Gives cuts that bring `parts` within `room`, if any do. The oldest attachments go, and the longest texts lose
/// their middles.
fn cut_to_fit(parts: &[Part], room: usize) -> Option<Vec<Cut>> {
    let (texts, others): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.is_text());
    let (media, fixed): (Vec<_>, Vec<_>) = others.into_iter().partition(|part| part.media().is_some());
    let sum = |parts: &[&Part]| parts.iter().map(|part| part.size).sum::<usize>();
    let mut room = room.checked_sub(sum(&fixed) + parts.len() * WRAPPING)?;

    let (mut cuts, mut media_size) = (Vec::new(), sum(&media));
    for part in media {
        if media_size > (room / 2).max(room.saturating_sub(sum(&texts))) {
            let cut = leave_out(part, "the model's server has no room for it");
            (media_size, room) = (media_size - part.size, room.checked_sub(cut.note.len())?);
            cuts.push(cut);
        }
    }
    let share = size::fair_share(texts.iter().map(|part| part.size).collect(), room.checked_sub(media_size)?);
    let kept = (share >= LEAST_TEXT).then(|| share - NOTE_SIZE)?;
    cuts.extend(texts.into_iter().filter(|part| part.size > share).map(|part| shorten(part, kept)));
    Some(cuts)
}

fn shorten(part: &Part, kept: usize) -> Cut {
    let Some(text) = part.block.readable_text() else { return leave_out(part, "it cannot be read") };
    let (head, tail) = ends_of(&text, kept);
    let lost = text.len() - head.len() - tail.len();
    let of = if let ContentBlock::File(_) = part.block { format!(" of the file {}", name_of(part)) } else { "".into() };
    let note = format!("\n[... {lost} bytes{of} are left out here: the model's server has no room for them ...]\n");
    Cut { place: part.place, kept, note }
}

fn leave_out(part: &Part, reason: &str) -> Cut {
    Cut { place: part.place, kept: 0, note: format!("[The file {} is left out: {reason}.]", name_of(part)) }
}

fn name_of(part: &Part) -> String {
    let (ContentBlock::Image(media) | ContentBlock::File(media)) = part.block else { return String::new() };
    let [name, mime] = [media.name.as_deref().unwrap_or("attachment"), media.essence()]
        .map(|text| &text[..text.floor_char_boundary(MOST_NAME_BYTES)]);
    format!("\"{name}\" ({mime})")
}
