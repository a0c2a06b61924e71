//! `clinch explain`, which prints one section of the manual's page on the rules.

use std::fmt::Write;

use anyhow::{Result, anyhow};
use clap::builder::styling::Style;
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clinch_model::Rule;

use crate::output;

const MANUAL: &str = include_str!("../../../docs/rules.md");
const LIFETIMES: &str = "lifetimes";
const BOLD: Style = Style::new().bold();

#[derive(clap::Args)]
pub struct Args {
    /// The name of a rule, or `lifetimes`; without it, the rules are listed
    #[arg(value_name = "RULE", value_parser = AnyTopic, hide_possible_values = true)]
    topic: Option<String>,
}

/// Offers the topics to shell completion, but leaves a wrong name for [`run`] to explain.
#[derive(Clone)]
struct AnyTopic;

impl TypedValueParser for AnyTopic {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Rule::ALL.iter().map(|rule| rule.name()).chain([LIFETIMES]).map(PossibleValue::new)))
    }
}

pub fn run(args: &Args) -> Result<u8> {
    let Some(topic) = &args.topic else { return output::answer(&list()) };
    let name = Rule::from_name(topic).map_or(&**topic, |rule| rule.name());
    let text = section(name).ok_or_else(|| anyhow!(unknown_rule(topic)))?;
    let (mut page, mut in_code) = (format!("{BOLD}{}{BOLD:#}\n\n", name.to_lowercase()), false);
    for line in text.lines() {
        match line.strip_prefix("### ") {
            _ if line.starts_with("```") => in_code = !in_code,
            _ if in_code && !line.is_empty() => writeln!(page, "    {line}")?,
            Some(heading) => writeln!(page, "{BOLD}{heading}{BOLD:#}")?,
            None => writeln!(page, "{line}")?,
        }
    }
    output::answer(&page)
}

fn list() -> String {
    let rules = Rule::ALL.iter().map(|rule| (rule.name(), rule.summary()));
    let topics = rules.chain([(LIFETIMES, "No rule, but a table: when the program has each pointer back.")]);
    topics.map(|(name, summary)| format!("{BOLD}{name:26}{BOLD:#}{summary}\n")).collect()
}

/// The Markdown under one heading of the manual.
pub fn section(name: &str) -> Option<&'static str> {
    let mut sections = MANUAL.split("\n## ").skip(1).filter_map(|section| section.split_once('\n'));
    sections.find(|(heading, _)| heading.trim().eq_ignore_ascii_case(name)).map(|(_, text)| text.trim())
}

/// Says that there is no such rule, and which may have been meant.
pub fn unknown_rule(name: &str) -> String {
    let scored = Rule::ALL.iter().map(|rule| (strsim::jaro_winkler(&name.to_lowercase(), rule.name()), rule));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, rule)) if likeness > 0.8 => {
            format!("there is no rule `{name}`; did you mean `{rule}`?")
        }
        _ => format!("there is no rule `{name}`; `clinch explain` lists them"),
    }
}
