//! The one warning for all the objects that a program keeps until it exits.

use std::borrow::Cow;

use clinch_model::{Rule, Severity};

use super::{Finding, counted};

/// The places that the terminal quotes. The files have all, as baselines and suppressions need.
const MOST_PLACES: usize = 8;

/// Makes one finding of the leaks from several places, whose objects could all still be reached at exit.
pub fn merge(mut places: Vec<Finding>) -> Option<Finding> {
    const NOTE: &str = "the program could still reach them at exit, so they are kept and not lost; that is \
                        harmless if they are made only once";
    if places.len() <= 1 {
        let mut only = places.pop()?;
        only.notes.insert(0, NOTE.into());
        return Some(only);
    }
    let count = places.iter().map(|place| place.count).sum();
    let message = format!("{count} references made in {} places are never released", places.len());
    let notes = vec![NOTE.into()];
    // The places with most are the likeliest to be a table that grows without end.
    places.sort_by_key(|place| std::cmp::Reverse(place.count));

    let site =
        |place: &Finding| Some(super::Site { label: place.message.clone(), ..place.sites.first()?.clone() });
    let mut sites: Vec<_> = places.iter().filter_map(site).collect();
    let shown = sites.len().min(MOST_PLACES);
    sites[..shown].sort_by_key(|site| site.call_number);
    let fix =
        Some("release each object before the program exits, or suppress `leak` for these places".into());
    Some(Finding { severity: Severity::Warning, count, message, sites, notes, fix, ..places.swap_remove(0) })
}

/// A finding as the terminal shows it.
pub fn shortened(finding: &Finding) -> Cow<'_, Finding> {
    let mut finding = Cow::Borrowed(finding);
    if finding.rule == Rule::Leak && finding.sites.len() > MOST_PLACES {
        let finding = finding.to_mut();
        let rest = counted(finding.sites.drain(MOST_PLACES..).len() as u64, "place");
        finding.notes.push(format!("not shown: {rest} with no more references than these"));
    }
    finding
}
