//! Tells the findings that an earlier report has from new ones, though their lines may have moved.
//!
//! A finding is known by its rule and its OpenCL calls. Its other sites are left out, since which load or store is caught
//! varies from run to run. The *kind* of a finding has the functions and file names of those calls, and its *place* has their
//! lines too. A run may have as many places of each kind as the baseline has.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use clinch_model::{NoticeKind, Rule};

use super::{Finding, Frame, Notice, Report, Site};
use crate::symbols::plain_name;

type Kind = (Rule, Vec<(String, Vec<[Option<String>; 2]>)>);
/// For each frame of each call, its line, or else its address.
type Place = Vec<Option<u64>>;

fn calls(finding: &Finding) -> impl Iterator<Item = &Site> {
    let has_calls = finding.sites.iter().any(Site::is_opencl_call);
    finding.sites.iter().filter(move |site| site.is_opencl_call() || !has_calls)
}

/// The frames that tell one call from another. Those that a compiler has inlined from a library come and go with its options.
fn frames(site: &Site) -> impl Iterator<Item = &Frame> {
    site.innermost().filter(|frame| !(frame.inlined && frame.is_foreign()))
}

fn kind(finding: &Finding) -> Kind {
    let name = |frame: &Frame| {
        // The checkout may be in another directory, and a library's file name may have its version.
        let file = frame.file.as_deref().and_then(|file| Path::new(file).file_name()?.to_str());
        let module = frame.module_name().and_then(|name| name.split(['.', '-']).next());
        [frame.function.as_deref().map(plain_name), file.or(module).map(String::from)]
    };
    (finding.rule, calls(finding).map(|site| (site.call.clone(), frames(site).map(name).collect())).collect())
}

fn place(finding: &Finding) -> Place {
    calls(finding).flat_map(frames).map(|frame| frame.line.map(u64::from).or(frame.address)).collect()
}

pub struct Baseline {
    /// The places of each kind, with a finding at each.
    known: HashMap<Kind, Vec<(Place, Finding)>>,
}

impl Baseline {
    pub fn of(report: Report) -> Baseline {
        let mut known = HashMap::<_, Vec<(Place, _)>>::new();
        for finding in report.findings {
            let (places, own) = (known.entry(kind(&finding)).or_default(), place(&finding));
            if places.iter().all(|(other, _)| *other != own) {
                places.push((own, finding));
            }
        }
        Baseline { known }
    }

    /// Whether a finding may turn out to be a known one, which only the end of the run can tell.
    pub fn may_have(&self, finding: &Finding) -> bool {
        self.known.contains_key(&kind(finding))
    }

    /// Marks each finding as known or new, and adds a note for each known one that has gone.
    pub fn apply(&self, report: &mut Report) {
        let identities: Vec<_> =
            report.findings.iter().map(|finding| (kind(finding), place(finding))).collect();
        let present: HashSet<_> = identities.iter().collect();
        let (mut matched, mut gone) = (HashSet::new(), Vec::new());
        for (kind, places) in &self.known {
            let (stayed, left): (Vec<_>, Vec<_>) =
                places.iter().partition(|(place, _)| present.contains(&(kind.clone(), place.clone())));
            matched.extend(stayed.iter().map(|(place, _)| (kind, place)));
            // Each place that is empty now stands for one that has moved.
            let mut left = left.into_iter();
            for (_, place) in identities.iter().filter(|(other, _)| other == kind) {
                if !matched.contains(&(kind, place)) && left.next().is_some() {
                    matched.insert((kind, place));
                }
            }
            gone.extend(left.map(|(_, finding)| finding));
        }
        for (finding, (kind, place)) in report.findings.iter_mut().zip(&identities) {
            finding.known = Some(matched.contains(&(kind, place)));
        }
        let mut notes: Vec<_> = gone.into_iter().map(has_gone).collect();
        notes.sort();
        report.notices.extend(notes.into_iter().map(|message| Notice {
            kind: NoticeKind::Note,
            message,
            site: None,
        }));
    }
}

fn has_gone(finding: &Finding) -> String {
    let place = calls(finding).last().and_then(Site::frame).map(|frame| format!(" at {}", frame.place()));
    format!(
        "a finding of the baseline has gone: `{}`{}, {}",
        finding.rule,
        place.unwrap_or_default(),
        finding.message
    )
}
