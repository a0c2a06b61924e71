//! The summary as text.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Element, Level, Snippet};
use clap::builder::styling::Style;

use super::summary::{Summary, Table};
use super::timeline::Timeline;
use super::units;
use super::waste::{Place, Waste};
use crate::output::{diagnose, printable, say};
use crate::report::source::{Sources, short_path};
use crate::report::terminal::{remark, wrap};
use crate::report::{Frame, counted};
use crate::symbols::plain_name;

const MOST_ROWS: usize = 8;
const MOST_PLACES: usize = 6;
const BOLD: Style = Style::new().bold();

pub fn show(summary: &Summary, timeline: &Timeline, suggest_files: bool) {
    summary.tables.iter().for_each(show_table);
    let mut sources = Sources::default();
    summary.waste.iter().for_each(|waste| show_waste(waste, &mut sources));
    timeline.notes.iter().for_each(|note| remark(Level::NOTE, note));
    let mut places = summary.waste.iter().flat_map(|waste| waste.places.iter().take(MOST_PLACES));
    if places.any(|place| place.site.frame().is_none_or(|frame| frame.line.is_none())) {
        remark(Level::HELP, "for source lines, build with `-g`");
    }
    if suggest_files {
        remark(Level::HELP, "to see the timeline, add `--html FILE`, or `--output FILE` for Perfetto");
    }
    remark(Level::INFO.with_name("clinch"), &summary.headline);
}

fn show_table(table: &Table) {
    let mut text = format!("{BOLD}{}{BOLD:#}\n  {}\n", printable(&table.title), table.remark);
    let (shown, rest) = table.rows.split_at(table.rows.len().min(MOST_ROWS));
    for row in shown {
        let moved = if row.moved.is_empty() { String::new() } else { format!(", {}", row.moved) };
        let time = if row.time > 0 { units::time(row.time) } else { "-".into() };
        text += &format!("{time:>11} {:>9} x {}{moved}\n", row.count, printable(&row.name));
    }
    if !rest.is_empty() {
        let (time, count) =
            rest.iter().fold((0, 0), |(time, count), row| (time + row.time, count + row.count));
        text += &format!("{:>11} {count:>9} x the rest\n", units::time(time));
    }
    say(&text);
}

/// What a place cost, and the call that led to it, since the line itself may be in a helper.
fn label(place: &Place) -> String {
    let caller = place.site.focus().and_then(|focus| place.site.stack.get(focus + 1));
    let from = caller.filter(|frame| !frame.is_foreign()).and_then(|frame| {
        Some(format!(", called from {} at {}", plain_name(frame.function.as_ref()?), frame.place()))
    });
    printable(&format!("{}{}", place.site.label, from.unwrap_or_default()))
}

fn show_waste(waste: &Waste, sources: &mut Sources) {
    let (shown, rest) = waste.places.split_at(waste.places.len().min(MOST_PLACES));
    shown.iter().filter_map(|place| place.site.frame()?.file.as_ref()).for_each(|file| sources.load(file));
    let (mut quotes, mut notes) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (rank, place) in shown.iter().enumerate() {
        let quote = place.site.frame().and_then(|frame| {
            let file = frame.file.as_deref()?;
            Some((file, sources.get(file)?.span(frame.line?, frame.column, &place.site.call)?))
        });
        let kind = if rank == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        match quote {
            Some((file, span)) => quotes.entry(file).or_default().push(kind.span(span).label(label(place))),
            None => {
                let at = place.site.frame().map_or("an unknown place".into(), Frame::place);
                notes.push(format!("`{}` at {}: {}", place.site.call, printable(&at), label(place)));
            }
        }
    }
    if !rest.is_empty() {
        let time = units::time(rest.iter().map(|place| place.time).sum());
        notes.push(format!("{time} more in {}", counted(rest.len() as u64, "other place")));
    }
    notes.extend(waste.note.as_deref().map(wrap));
    let quotes = quotes.into_iter().map(|(file, annotations)| {
        let text = sources.get(file).map_or("", |source| &source.text);
        Element::from(Snippet::source(text).path(printable(short_path(file))).annotations(annotations))
    });
    let title = Level::WARNING.with_name("slow").primary_title(&waste.message).id(waste.name);
    let notes = notes.iter().map(|note| Level::NOTE.message(note));
    diagnose(&[title.elements(quotes).elements(notes).element(Level::HELP.message(wrap(waste.fix)))]);
    say("");
}
