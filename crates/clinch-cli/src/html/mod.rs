//! The report and the timeline as one page that needs no network.
//!
//! The page is a fixed script and its data as JSON. The script puts text only into text nodes and onto a canvas,
//! so nothing from the user's program can become markup.

mod data;
mod entries;
mod excerpt;
mod stacks;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::report::{Crash, Report, terminal};
use crate::trace::summary::{Summary, Table};
use crate::trace::timeline::Timeline;
use entries::Entry;
use excerpt::Excerpt;
use stacks::Stacks;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = concat!(
    include_str!("page/text.js"),
    include_str!("page/model.js"),
    include_str!("page/view.js"),
    include_str!("page/draw.js"),
    include_str!("page/arrows.js"),
    include_str!("page/panels.js"),
    include_str!("page/input.js"),
);

/// What the page says besides the timeline.
#[derive(Serialize)]
struct Heading<'a> {
    tool: &'static str,
    command: String,
    headline: String,
    /// What stands in place of a list that has no entries.
    if_empty: &'static str,
    notes: Vec<String>,
    tables: &'a [Table],
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    entries: Vec<Entry>,
    timeline: data::Data<'a>,
    #[serde(flatten)]
    stacks: Stacks,
}

/// Writes the findings of `clinch check`.
pub fn write_report(path: &Path, timeline: &Timeline, report: &Report) -> Result<()> {
    let notices = report.notices.iter().map(|notice| match notice.kind {
        clinch_model::NoticeKind::Unchecked => format!("unchecked: {}", notice.message),
        clinch_model::NoticeKind::Note => notice.message.clone(),
    });
    let heading = Heading {
        tool: "check",
        command: report.command.join(" "),
        headline: terminal::summary(report),
        if_empty: match report {
            Report { processes: 0, .. } => "Nothing was checked",
            Report { failure: Some(_), .. } => "The check did not finish",
            _ => "No findings",
        },
        notes: report
            .failure
            .iter()
            .cloned()
            .chain(report.crashes.iter().map(Crash::in_full))
            .chain(notices)
            .collect(),
        tables: &[],
    };
    let mut stacks = Stacks::default();
    let entries = entries::of_findings(timeline, &report.findings, &mut stacks);
    write(path, timeline, heading, entries, stacks)
}

/// Writes the summary of `clinch trace`.
pub fn write_trace(path: &Path, timeline: &Timeline, summary: &Summary) -> Result<()> {
    let heading = Heading {
        tool: "trace",
        command: summary.command.join(" "),
        headline: summary.headline.clone(),
        if_empty: "",
        notes: Vec::new(),
        tables: &summary.tables,
    };
    let mut stacks = Stacks::default();
    let entries = summary.waste.iter().map(|waste| entries::of_waste(waste, &mut stacks)).collect();
    write(path, timeline, heading, entries, stacks)
}

fn write(
    path: &Path,
    timeline: &Timeline,
    mut heading: Heading<'_>,
    entries: Vec<Entry>,
    mut stacks: Stacks,
) -> Result<()> {
    let excerpt = Excerpt::around(timeline, entries.iter().flat_map(Entry::calls));
    let around = match heading.tool {
        _ if entries.is_empty() => "the first",
        "check" => "those around the findings",
        _ => "those around the slow places",
    };
    heading
        .notes
        .splice(..0, excerpt.remark(timeline, around).into_iter().chain(timeline.notes.iter().cloned()));
    let timeline = data::Data::new(timeline, &excerpt, &mut stacks);
    // With no `<` in it, the data cannot end its element or open a comment.
    let json =
        serde_json::to_string(&Document { heading, entries, timeline, stacks })?.replace('<', "\\u003c");
    let page = PAGE.replacen("/* style */", STYLE, 1).replacen("/* script */", SCRIPT, 1);
    crate::output::write(path, |out| out.write_all(page.replacen("/* data */", &json, 1).as_bytes()))
}
