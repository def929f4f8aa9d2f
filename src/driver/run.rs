//! Drives one machine from its opening to its outcome.

use super::hold::{Hold, superseded};
use super::mailbox::{Mail, Receiver, Sender};
use super::model_call::{ModelCall, TOKEN_ROOM};
use super::parcel::{Parcel, Target};
use super::watch::Watch;
use super::{Host, Keeper, contained, lock};
use crate::log::Session;
use crate::protocol::*;
use crate::provider::Endpoint;
use crate::run::{Effect, Input, Kit, Machine};
use crate::store::now;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;
use uuid::Uuid;

/// How many inputs may share one commit.
const MOST_AT_ONCE: usize = 64;
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// How long tokens after the first, and bookkeeping, may wait for company.
const TOKEN_WAIT: Duration = Duration::from_millis(4);
const BOOKKEEPING_WAIT: Duration = Duration::from_millis(25);

/// What a run works with.
pub struct Equipment {
    pub kit: Arc<Kit>,
    pub endpoints: HashMap<Handle, Arc<Endpoint>>,
}

/// JavaScript's end of a run. Dropping it abandons the run, which writes nothing more.
pub struct RunHandle {
    mail: Sender,
    is_sealed: Arc<Mutex<bool>>,
    task: AbortHandle,
}

impl RunHandle {
    pub fn start(
        host: &Arc<Host>,
        keeper: &Arc<Keeper>,
        target: Target,
        start: Start,
        with: Arc<Equipment>,
    ) -> Result<Self> {
        start.check_limits()?;
        let (mail, inbox) = mpsc::unbounded_channel();
        let is_sealed = Arc::new(Mutex::new(false));
        let driver = Driver {
            host: host.clone(),
            keeper: keeper.clone(),
            session_id: start.session_id.clone(),
            hold: None,
            at_work: None,
            mail: mail.clone(),
            inbox,
            is_sealed: is_sealed.clone(),
            commands: 0,
            endpoints: with.endpoints.clone(),
            calls: HashMap::new(),
            room: Arc::new(Semaphore::new(TOKEN_ROOM)),
            parcel: Parcel::to(target),
            is_streaming: false,
        };
        Ok(Self { mail, is_sealed, task: host.spawn(driver.run(start, with.kit.clone()))? })
    }

    /// False if the run has ended, or is past the point where it could take this steer or decision.
    pub fn send(&self, command: Command) -> bool {
        let is_sealed = lock(&self.is_sealed);
        let is_too_late = *is_sealed && matches!(command, Command::Steer(_) | Command::Continue { .. });
        !is_too_late && self.mail.send(Mail::Command(Box::new(command))).is_ok()
    }

    pub fn equip(&self, equipment: Arc<Equipment>) {
        drop(self.mail.send(Mail::Equipment(equipment)));
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Whether a parcel is worth waking JavaScript for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Bookkeeping,
    /// Only the first of a stream are.
    Deltas,
    Now,
}

impl Urgency {
    fn of(effect: &Effect) -> Self {
        match effect {
            Effect::Show(..) => Self::Deltas,
            Effect::Notify(_, Notice::Persisted { .. } | Notice::Iteration { .. }) => Self::Bookkeeping,
            Effect::Notify(..) => Self::Now,
            _ => Self::Bookkeeping,
        }
    }
}

struct Driver {
    host: Arc<Host>,
    keeper: Arc<Keeper>,
    session_id: String,
    /// Absent while parked.
    hold: Option<Hold>,
    at_work: Option<Arc<()>>,
    mail: Sender,
    inbox: Receiver,
    is_sealed: Arc<Mutex<bool>>,
    commands: u64,
    /// Only grows, since a call under way keeps its provider through a change.
    endpoints: HashMap<Handle, Arc<Endpoint>>,
    calls: HashMap<OpId, AbortHandle>,
    room: Arc<Semaphore>,
    parcel: Parcel,
    /// The last parcel held nothing but deltas.
    is_streaming: bool,
}

impl Driver {
    async fn run(mut self, start: Start, kit: Arc<Kit>) {
        let outcome = match contained(self.open(start, kit)).await {
            Err(error) => Outcome::failed(error),
            Ok(mut machine) => match contained(self.drive(&mut machine)).await {
                Ok(outcome) => outcome,
                Err(error) => machine.outcome(Conclusion::Failed { error }),
            },
        };
        self.inbox.close();
        self.free().await;
        self.parcel.add_notice(ROOT, &Notice::Done { caller: None, outcome });
        self.flush(Urgency::Now);
    }

    async fn open(&mut self, start: Start, kit: Arc<Kit>) -> Result<Machine> {
        let Start { session_id: id, is_new, opening, limits, on_interrupt, cancelled, expected_seq } = start;
        let seq = self.take_session().await?.filter(|seq| expected_seq.is_none_or(|expected| expected == *seq));
        let seq = seq.ok_or_else(|| session_busy(&id))?;
        let must_exist = matches!(opening, Opening::Resume(_)) || !is_new && is_generated_session_id(&id);
        let session = match seq {
            0 if must_exist => return Err(session_not_found(&id)),
            0 => Session::new(id),
            _ => self.keeper.load(&id).await?,
        };
        let mut machine = Machine::new(session, kit, Uuid::new_v4());
        machine.open(opening, limits, on_interrupt, cancelled, now());
        Ok(machine)
    }

    async fn drive(&mut self, machine: &mut Machine) -> Result<Outcome> {
        loop {
            if let Some(commit) = machine.poll_commit() {
                let hold = self.hold.as_ref().ok_or_else(|| superseded(&self.session_id))?;
                if self.is_alone() { hold.append_alone(commit).await? } else { hold.append(commit).await? }
            }
            let (mut parks, mut urgency) = (None, Urgency::Bookkeeping);
            for effect in machine.poll_effects() {
                urgency = urgency.max(Urgency::of(&effect));
                match effect {
                    Effect::End(outcome) => return Ok(outcome),
                    Effect::Park { timed } => parks = Some(timed),
                    effect => self.perform(effect),
                }
            }
            if let Some(timed) = parks {
                if let Some(outcome) = self.park(machine, timed).await? {
                    return Ok(outcome);
                }
            } else {
                self.flush(urgency);
                let mail = self.next_mail(machine.deadline()).await;
                self.feed(machine, mail)?;
            }
            for _ in 0..MOST_AT_ONCE {
                let Some(mail) = (!machine.is_at_rest()).then(|| self.inbox.try_recv().ok()).flatten() else { break };
                self.feed(machine, mail)?;
            }
        }
    }

    /// No other run, and no stream of this one, needs the thread.
    fn is_alone(&self) -> bool {
        self.calls.is_empty() && Arc::strong_count(&self.host.at_work) == 2
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Show(thread, deltas) => deltas.into_iter().for_each(|delta| self.parcel.add_delta(thread, delta)),
            Effect::Notify(thread, notice) => self.parcel.add_notice(thread, &notice),
            Effect::CallModel { op, provider, request, api_key } => {
                let call = ModelCall { op, mail: self.mail.clone(), room: self.room.clone(), unbooked: 0 };
                let Some(endpoint) = self.endpoints.get(&provider).cloned() else {
                    let ended = Input::ModelEnded(op, Err(super::panicked()));
                    return drop(self.mail.send(Mail::from(ended)));
                };
                let task = tokio::spawn(call.make(self.host.clone(), endpoint, request, api_key));
                self.calls.insert(op, task.abort_handle());
            }
            Effect::AbortModel(op) => self.calls.remove(&op).iter().for_each(AbortHandle::abort),
            Effect::Seal => {
                *lock(&self.is_sealed) = true;
                drop(self.mail.send(Mail::from(Input::Sealed)));
            }
            Effect::Unseal => *lock(&self.is_sealed) = false,
            Effect::Park { .. } | Effect::End(_) => {}
        }
    }

    fn feed(&mut self, machine: &mut Machine, mail: Mail) -> Result<()> {
        let input = match mail {
            Mail::Lost => return Err(superseded(&self.session_id)),
            Mail::Command(command) => {
                self.commands += 1;
                Input::Command(*command)
            }
            Mail::Equipment(equipment) => {
                self.endpoints.extend(equipment.endpoints.clone());
                Input::Configure(equipment.kit.clone())
            }
            Mail::Deltas(op, deltas, room) => {
                self.parcel.room.extend(room);
                Input::Deltas(op, deltas)
            }
            Mail::Input(input) => *input,
        };
        if let Input::ModelEnded(op, _) = &input {
            self.calls.remove(op);
        }
        machine.handle(input, now());
        Ok(())
    }

    async fn next_mail(&mut self, deadline: Option<Millis>) -> Mail {
        let mail = match deadline.map(|at| Duration::from_millis(at.saturating_sub(now()))) {
            Some(left) => tokio::time::timeout(left.min(LONGEST_SLEEP), self.inbox.recv()).await.ok().flatten(),
            None => self.inbox.recv().await,
        };
        mail.unwrap_or(Mail::from(Input::Tick))
    }

    fn flush(&mut self, urgency: Urgency) {
        if self.parcel.is_empty() {
            return self.parcel.room.clear();
        }
        let was_streaming = std::mem::replace(&mut self.is_streaming, urgency == Urgency::Deltas);
        match (urgency, was_streaming) {
            (Urgency::Bookkeeping, _) => self.host.outbox.send_within(BOOKKEEPING_WAIT, &mut self.parcel),
            (Urgency::Deltas, true) => self.host.outbox.send_within(TOKEN_WAIT, &mut self.parcel),
            _ => self.host.outbox.send(&mut self.parcel),
        }
    }

    /// Frees the session, and takes it again for the next input. Gives an outcome if it was cancelled meanwhile.
    async fn park(&mut self, machine: &mut Machine, timed: bool) -> Result<Option<Outcome>> {
        self.free().await;
        self.parcel.add_notice(ROOT, &Notice::Parked { timed, commands: self.commands });
        self.flush(Urgency::Now);

        let (seq, at) = (machine.session().seq, machine.session().updated_at);
        let mut watch = Watch::patient(&self.keeper, &self.session_id);
        let mut waking = None;
        loop {
            // A store that is down for a while must not end a wait of days.
            match self.keeper.peek(&self.session_id).await {
                Ok(Some(stored)) if stored.seq == seq => {}
                Ok(Some(stored)) if stored.info.status == SessionStatus::Interrupted => {
                    return Ok(Some(machine.outcome(Conclusion::Interrupted)));
                }
                Ok(_) => return Err(superseded(&self.session_id)),
                Err(_) => {}
            }
            if let Some(mail) = waking.take() {
                match self.take_session().await? {
                    Some(found) if found == seq && self.keeper.written_at(&self.session_id, seq).await? == Some(at) => {
                        return self.feed(machine, mail).map(|()| None);
                    }
                    Some(_) => return Err(superseded(&self.session_id)),
                    None => waking = Some(mail),
                }
                watch.changed().await;
                continue;
            }
            tokio::select! {
                () = watch.changed() => {}
                mail = self.next_mail(machine.deadline()) => {
                    waking = Some(mail).filter(|mail| !matches!(mail, Mail::Lost));
                    watch = Watch::eager(&self.keeper, &self.session_id);
                }
            }
        }
    }

    /// The number of its records, or `None` if it is busy.
    async fn take_session(&mut self) -> Result<Option<u64>> {
        self.at_work = Some(self.host.at_work.clone());
        self.hold = Hold::take(&self.keeper, &self.session_id, Some(self.mail.clone())).await?;
        Ok(self.hold.as_ref().map(|hold| hold.seq))
    }

    async fn free(&mut self) {
        self.calls.drain().for_each(|(_, call)| call.abort());
        if let Some(hold) = self.hold.take() {
            hold.release().await;
        }
        self.at_work = None;
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.calls.values().for_each(AbortHandle::abort);
    }
}
