//! The words for two commands that nothing orders.

use clinch_model::history::{Conflict, Doubt, Effect, Means};
use clinch_model::suspects::Party;
use clinch_model::{Bytes, Finding, Rule};

use super::commands::Started;
use super::host_bytes;
use super::objects::one;
use super::stores::Store;

pub const ASSUMED_WRITE: &str = "this rests on a guess: which bytes a kernel writes is not known, and a pointer \
    without `const` counts as written; declare the parameter `const` if it is only read";

fn deed(effect: Effect, means: Means) -> &'static str {
    match (means, effect) {
        (Means::Map, _) => "maps",
        (Means::Unmap, _) => "unmaps",
        (_, Effect::Read) => "reads",
        (_, Effect::MayWrite) => "may write",
        (_, Effect::Write) => "writes",
    }
}

/// Adds the finding for a conflict in `store`, or in host memory, to those of the later command.
pub fn accuse(
    command: &mut Started,
    conflict: &Conflict,
    effect: Effect,
    means: Means,
    store: Option<&Store>,
) {
    let earlier = &conflict.earlier;
    let thing = store.map_or("the same host memory".to_owned(), |store| format!("one {}", store.noun));
    let it = store.map_or("the memory".to_owned(), |store| format!("the {}", store.noun));
    let (first, second) = (earlier.origin.call, command.origin.call);
    let message = match (conflict.rule, conflict.doubt) {
        (Rule::PollAsSync, _) => format!("a command uses {thing} after an earlier one that was only polled"),
        (Rule::UseWhileMapped, _) => {
            format!(
                "a command may start while {} is still mapped",
                one(store.map_or("SVM allocation", |it| it.noun))
            )
        }
        (_, Some(Doubt::Disjoint)) => format!("two unordered commands use different parts of {thing}"),
        _ => format!("two unordered commands use {thing}"),
    };
    let (why, fix) = if conflict.rule == Rule::PollAsSync {
        (
            "`clGetEventInfo` is no synchronisation point: it makes no result visible to other commands",
            "call `clWaitForEvents` after the poll, or put the event in the second command's wait list"
                .to_owned(),
        )
    } else if earlier.stamp.queue() == command.stamp.queue() {
        (
            "the queue is out of order, and no event, barrier or wait of the host puts the first before the second",
            format!(
                "put the event of the `{first}` in the wait list of the `{second}`, or a barrier between them"
            ),
        )
    } else {
        (
            "they are on different queues, and no event or wait of the host puts the first before the second",
            format!(
                "put the event of the `{first}` in the wait list of the `{second}`, and flush the first queue"
            ),
        )
    };
    let mut finding = Finding::new(conflict.rule, conflict.severity(), message)
        .site(earlier.origin.site("first", format!("this {} {it}", deed(earlier.effect, earlier.means))))
        .site(command.origin.site("second", format!("this {} it, and may run first", deed(effect, means))))
        .why(why)
        .fix(fix);
    finding.object = store.map(Store::describe);
    finding.bytes = conflict.shared.as_ref().map(|shared| match store {
        Some(_) => Bytes::Object { offset: shared.start as u64, length: shared.len() as u64 },
        None => host_bytes(shared),
    });
    if conflict.doubt == Some(Doubt::AssumedWrite) {
        finding = finding.note(ASSUMED_WRITE);
    } else if conflict.shared.is_none() {
        finding = finding.note(
            "their bytes differ, but a driver may move an object as a whole; \
             only disjoint sub-buffers can be written side by side",
        );
    }
    let party = Party { stamp: earlier.stamp, gates: earlier.gates.clone(), still_mapped: false };
    let pair = (conflict.rule != Rule::PollAsSync).then(|| [party, command.party()]);
    command.findings.push((finding, pair));
}
