//! Makes one report of several that were stored.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use clinch_model::NoticeKind;

use super::{Notice, Report, baseline, drop_outranked};
use crate::job;
use crate::launch::Ending;
use crate::suppress::Suppressions;

/// Equal findings become one, with the ranks that had it. A report that does not know its rank is named by its file.
pub fn all(mut reports: Vec<(Report, &Path)>, pedantic: bool, mut suppressions: Suppressions) -> Report {
    reports.sort_by_key(|(report, _)| report.rank);
    let is_one = reports.len() == 1;
    let (mut merged, mut groups, mut said) =
        (Report { calls: Some(0), ..Report::default() }, HashMap::new(), HashSet::new());
    if !is_one {
        merged.notices.extend(missing_ranks(&reports));
    }
    for (mut report, file) in reports {
        report.notices.retain(|notice| !notice.message.starts_with(baseline::HAS_GONE));
        let name = report.rank.map_or(file.display().to_string(), |rank| format!("rank {rank}"));
        for mut finding in report.findings.into_iter().filter(|finding| pedantic || !finding.pedantic) {
            if suppressions.apply(&finding) {
                merged.suppressed += finding.count;
                continue;
            }
            finding.known = None;
            finding.ranks.extend(report.rank.filter(|_| !is_one));
            if !is_one && finding.ranks.is_empty() && finding.reports.is_empty() {
                finding.reports.push(name.clone());
            }
            let index = *groups.entry(finding.group()).or_insert(merged.findings.len());
            match merged.findings.get_mut(index) {
                Some(first) => {
                    first.count = first.count.saturating_add(finding.count);
                    first.ranks.extend(finding.ranks);
                    first.reports.extend(finding.reports);
                }
                None => merged.findings.push(finding),
            }
        }
        merged
            .notices
            .extend(report.notices.into_iter().filter(|notice| said.insert(notice.message.clone())));
        merged.crashes.extend(report.crashes);
        merged.suppressed += report.suppressed;
        merged.processes += report.processes;
        merged.calls = merged.calls.zip(report.calls).map(|(sum, own)| sum.saturating_add(own));
        merged.failure = merged
            .failure
            .or(report.failure.map(|reason| if is_one { reason } else { format!("{name}: {reason}") }));
        merged.ending = merged.ending.filter(|&ending| ending != Ending::Exited(0)).or(report.ending);
        if merged.command.is_empty() {
            merged.command = report.command;
        }
        if is_one {
            (merged.rank, merged.job_size, merged.host) = (report.rank, report.job_size, report.host);
        }
    }
    for finding in &mut merged.findings {
        finding.ranks.sort_unstable();
        finding.ranks.dedup();
    }
    drop_outranked(&mut merged.findings);
    merged.notices.extend(suppressions.unused());
    merged
}

/// A launcher may kill a rank before it has written its report, and that must not pass for a rank with no findings.
fn missing_ranks(reports: &[(Report, &Path)]) -> Option<Notice> {
    /// No job has more ranks, so a larger number is a damaged one.
    const LARGEST_JOB: u32 = 1 << 24;
    let present: HashSet<_> = reports.iter().filter_map(|(report, _)| report.rank).collect();
    let size = reports.iter().filter_map(|(report, _)| report.job_size).max()?.min(LARGEST_JOB);
    let missing: Vec<_> = (0..size).filter(|rank| !present.contains(rank)).collect();
    let message =
        format!("{} of this job of {size}, for which there is no report here", job::spell_ranks(&missing));
    (!missing.is_empty()).then_some(Notice { kind: NoticeKind::Unchecked, message, site: None })
}
