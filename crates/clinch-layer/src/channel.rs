//! Carries records to the `clinch` program as they are made.
//!
//! Every process appends whole lines to one file, which it opens anew for each write. So nothing is lost in a
//! crash, no lock or descriptor is inherited by a child, and the program may close what it likes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, io, mem, process};

use clinch_model::record::{
    CHANNEL_VARIABLE, Envelope, LOSS_BYTES, LOSS_EXTENSION, Process, QUESTIONS_VARIABLE,
};
use clinch_model::{Finding, Notice, Record, Rule, Severity, StackId};

use crate::os::{self, files};
use crate::{call, stack};

/// A finding is sent each time until it has happened this often, and from then on ever more rarely.
const EAGER_REPEATS: u64 = 16;
/// Under a test runner a repeat is also sent after this long, since it may be another test's. The runner waits longer than this
/// after each test that has sent anything.
const BETWEEN_TESTS: Duration = Duration::from_millis(10);
/// Findings with different stacks whose repeats are counted. When there are more, counting starts again.
const MOST_KINDS: usize = 4096;

struct Destination {
    path: PathBuf,
    birth: u64,
    answers_tests: bool,
}

/// The latest of a run of equal findings. Its count is what has not been sent yet.
struct Repeat {
    total: u64,
    unsent: Finding,
    last_sent: Instant,
}

type RepeatKey = (Rule, Severity, bool, Vec<StackId>);

// These only save work, so a thread that finds one locked, perhaps since before a fork, goes on without it.
static REPEATS: Mutex<BTreeMap<RepeatKey, Repeat>> = Mutex::new(BTreeMap::new());
static NOTICES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The file in which a process says why it could not send a record.
static LOSS: OnceLock<&'static [AtomicU8]> = OnceLock::new();

fn destination() -> Option<&'static Destination> {
    static DESTINATION: OnceLock<Option<Destination>> = OnceLock::new();
    let find = || {
        let birth = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Some(Destination {
            path: env::var_os(CHANNEL_VARIABLE)?.into(),
            birth,
            answers_tests: env::var_os(QUESTIONS_VARIABLE).is_some(),
        })
    };
    DESTINATION.get_or_init(find).as_ref()
}

/// Reads the environment now, before the program can clear it.
pub fn locate() {
    destination();
}

/// Says that this process has begun to use OpenCL.
pub fn open() {
    static OPENED: AtomicBool = AtomicBool::new(false);
    if OPENED.swap(true, Relaxed) {
        return;
    }
    if let Some(destination) = destination()
        && let Ok(loss) = files::share(&destination.path.with_extension(LOSS_EXTENSION), LOSS_BYTES)
    {
        LOSS.get_or_init(|| loss);
    }
    let command = env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    send(&Record::Started { command });
}

/// Sends what was held back, and says that this process is done.
pub fn close() {
    let mut records = REPEATS.try_lock().map(|mut repeats| unsent(&mut repeats)).unwrap_or_default();
    records.push(Record::Exited { calls: call::total() });
    send_all(&records);
}

/// Empties the table, and gives the repeats that it held back.
fn unsent<K>(repeats: &mut BTreeMap<K, Repeat>) -> Vec<Record> {
    let unsent =
        mem::take(repeats).into_values().map(|repeat| repeat.unsent).filter(|finding| finding.count > 0);
    unsent.map(|finding| Record::Finding(Box::new(finding))).collect()
}

/// Reports a finding. The first of its kind leaves at once; many repeats are counted and leave together.
pub fn report(mut finding: Finding) {
    call::as_layer(|| {
        if let (false, Ok(mut repeats)) = (finding.stalled, REPEATS.try_lock()) {
            if repeats.len() == MOST_KINDS {
                send_all(&unsent(&mut repeats));
            }
            let stacks = finding.sites.iter().map(|site| site.stack).collect();
            let repeat = repeats
                .entry((finding.rule, finding.severity, finding.pedantic, stacks))
                .or_insert_with(|| Repeat {
                    total: 0,
                    last_sent: Instant::now(),
                    unsent: Finding { count: 0, ..finding.clone() },
                });
            repeat.total += finding.count;
            repeat.unsent.count += finding.count;
            let is_awaited = destination().is_some_and(|it| it.answers_tests)
                && repeat.last_sent.elapsed() > BETWEEN_TESTS;
            if repeat.total > EAGER_REPEATS && repeat.unsent.count * 2 < repeat.total && !is_awaited {
                return;
            }
            repeat.last_sent = Instant::now();
            finding.count = mem::take(&mut repeat.unsent.count);
        }
        send(&Record::Finding(Box::new(finding)));
    });
}

/// A finding that counts unless it is withdrawn, for a state in which the process may be killed.
#[must_use = "it counts as a finding unless it is withdrawn"]
pub struct Provisional(pub u64);

impl Provisional {
    /// Sends the finding. If it is `stalled`, the user is told of it at once.
    pub fn report(finding: Finding) -> Provisional {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = IDS.fetch_add(1, Relaxed);
        send(&Record::Provisional { id, finding: Box::new(finding) });
        Provisional(id)
    }

    /// Takes it back.
    pub fn withdraw(self) {
        send(&Record::Withdrawn { id: self.0 });
    }
}

/// Makes a remark, unless it was made before.
pub fn notice(notice: Notice) {
    call::as_layer(|| {
        if NOTICES.try_lock().map_or(true, |mut sent| sent.insert(notice.message.clone())) {
            send(&Record::Notice(notice));
        }
    });
}

/// Says that something goes unchecked.
pub fn unchecked(what: impl Into<String>) {
    notice(Notice::unchecked(what));
}

/// Says that clinch cannot do its job, which makes it exit with status 125.
pub fn fail(reason: impl Into<String>) {
    send(&Record::Failure { reason: reason.into() });
}

/// Sends one record, after the stacks that it mentions.
pub fn send(record: &Record) {
    send_all(std::slice::from_ref(record));
}

/// Sends records in one write, which is much cheaper than one by one.
fn send_all(records: &[Record]) {
    let failure = || call::as_layer(|| append(destination()?, records).err());
    if let (Some(error), Some(loss)) = (os::keeping_errno(failure), LOSS.get()) {
        loss.iter().zip(error.to_string().bytes().chain([0])).for_each(|(to, from)| to.store(from, Relaxed));
    }
}

fn append(destination: &Destination, records: &[Record]) -> io::Result<()> {
    let process = Process { pid: process::id(), birth: destination.birth };
    let unsent = stack::Unsent::for_process(process.pid, records.iter().flat_map(Record::stacks));
    let mut lines = Vec::new();
    for record in unsent.records().iter().chain(records) {
        serde_json::to_writer(&mut lines, &Envelope { process, record })?;
        lines.push(b'\n');
    }
    files::append(&destination.path, &lines)?;
    unsent.delivered();
    Ok(())
}
