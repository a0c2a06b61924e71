//! Tells the findings that an earlier report has from new ones, though their lines may have moved.
//!
//! A finding is known by its rule and its OpenCL calls. Its other sites are left out, since which load or store is caught
//! varies from run to run. The *kind* of a finding has the functions and file names of those calls, and its *place* has their
//! lines too. A run may have as many places of each kind as the baseline has. Each call of a leak counts by itself, since one
//! warning gathers the leaks of many places.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use clinch_model::{NoticeKind, Rule};

use super::{Finding, Frame, Notice, Report, Site};
use crate::launch::Ending;
use crate::symbols::plain_name;

/// How the note begins about a finding that only the baseline has.
pub const HAS_GONE: &str = "a finding of the baseline has gone";

type Kind = (Rule, Vec<(String, Vec<[Option<String>; 2]>)>);
/// For each frame of each call, its line, or else its address.
type Place = Vec<Option<u64>>;

/// What counts as one finding here.
struct Entry {
    kind: Kind,
    place: Place,
    /// Its line, for the reader.
    line: String,
}

/// The frames that tell one call from another. Those that a compiler has inlined from a library come and go with its options.
fn frames(site: &Site) -> impl Iterator<Item = &Frame> {
    site.innermost().filter(|frame| !(frame.inlined && frame.is_foreign()))
}

fn names(frame: &Frame) -> [Option<String>; 2] {
    // The checkout may be in another directory, and a library's file name may have its version.
    let file = frame.file.as_deref().and_then(|file| Path::new(file).file_name()?.to_str());
    let module = frame.module_name().and_then(|name| name.split(['.', '-']).next());
    [frame.function.as_deref().map(plain_name), file.or(module).map(String::from)]
}

fn entries(finding: &Finding) -> Vec<Entry> {
    let has_calls = finding.sites.iter().any(Site::is_opencl_call);
    let calls: Vec<_> = finding.sites.iter().filter(|site| site.is_opencl_call() || !has_calls).collect();
    let entry = |calls: &[&Site], shown: Option<&Site>| Entry {
        kind: (
            finding.rule,
            calls.iter().map(|site| (site.call.clone(), frames(site).map(names).collect())).collect(),
        ),
        place: calls
            .iter()
            .flat_map(|site| frames(site))
            .map(|frame| frame.line.map(u64::from).or(frame.address))
            .collect(),
        line: shown.and_then(Site::frame).map_or("an unknown place".into(), Frame::place),
    };
    match finding.rule {
        Rule::Leak if !calls.is_empty() => {
            // That warning leaves out the places that retained an object.
            let others = calls[1..].iter().filter(|site| !site.call.starts_with("clRetain"));
            calls[..1].iter().chain(others).map(|&call| entry(&[call], Some(call))).collect()
        }
        _ => vec![entry(&calls, finding.primary().map(|index| &finding.sites[index]))],
    }
}

/// The places of each kind, with the line of each.
type Places = HashMap<Kind, BTreeMap<Place, String>>;

fn places(findings: &[Finding]) -> Places {
    let mut places = Places::new();
    for Entry { kind, place, line } in findings.iter().flat_map(entries) {
        places.entry(kind).or_default().entry(place).or_insert(line);
    }
    places
}

pub struct Baseline {
    known: Places,
    /// The places that [`has_room_for`](Self::has_room_for) has taken for known ones.
    taken: HashMap<Kind, HashSet<Place>>,
}

impl Baseline {
    pub fn of(report: Report) -> Baseline {
        Baseline { known: places(&report.findings), taken: HashMap::new() }
    }

    /// Whether a finding may turn out to be a known one, which only the end of the run can tell.
    pub fn may_have(&self, finding: &Finding) -> bool {
        entries(finding).iter().all(|entry| self.known.contains_key(&entry.kind))
    }

    /// The same, for one who cannot wait: a finding is new once the earlier ones of its kind have filled the baseline's places.
    pub fn has_room_for(&mut self, finding: &Finding) -> bool {
        entries(finding).into_iter().all(|Entry { kind, place, .. }| {
            let Some(known) = self.known.get(&kind) else { return false };
            let taken = self.taken.entry(kind).or_default();
            let fits = known.contains_key(&place) || taken.contains(&place) || taken.len() < known.len();
            taken.extend(fits.then_some(place));
            fits
        })
    }

    /// Marks each finding as known or new, and adds a note for each known one that has gone.
    pub fn apply(&self, report: &mut Report) {
        let (present, none) = (places(&report.findings), BTreeMap::new());
        for finding in &mut report.findings {
            finding.known = Some(true);
            for Entry { kind, place, .. } in entries(finding) {
                let (known, present) = (self.known.get(&kind).unwrap_or(&none), &present[&kind]);
                if present.len() <= known.len() || known.contains_key(&place) {
                    continue;
                }
                finding.known = Some(false);
                if !known.is_empty() {
                    let lines = Vec::from_iter(present.values().map(String::as_str).collect::<BTreeSet<_>>())
                        .join(", ");
                    finding.notes.push(format!(
                        "this run has {} of this kind, and the baseline has {}; if lines have moved, any of them may be the new one: {lines}",
                        present.len(),
                        known.len()
                    ));
                }
            }
        }
        // A run that was cut short says nothing about what it did not reach.
        if report.failure.is_some() || report.processes == 0 || report.ending != Some(Ending::Exited(0)) {
            return;
        }
        let gone = self.known.iter().flat_map(|(kind, known)| {
            let present = present.get(kind).unwrap_or(&none);
            let empty = known.iter().filter(|(place, _)| !present.contains_key(*place));
            empty
                .take(known.len().saturating_sub(present.len()))
                .map(|(_, line)| format!("{HAS_GONE}: `{}` at {line}", kind.0))
        });
        let notes = gone.collect::<BTreeSet<_>>().into_iter();
        report.notices.extend(notes.map(|message| Notice { kind: NoticeKind::Note, message, site: None }));
    }
}
