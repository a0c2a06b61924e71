//! The report as SARIF 2.1.0, for code scanning.

use std::env;
use std::path::{Path, PathBuf};

use clinch_model::{NoticeKind, Rule};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Finding, Frame, Report, Site};
use crate::explain;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT_ID: &str = "%SRCROOT%";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn document(report: &Report) -> Value {
    let root = SourceRoot::find();
    let program = report.command.first().map_or("", String::as_str);
    let notices = report.notices.iter().map(|notice| match notice.kind {
        NoticeKind::Unchecked => ("warning", format!("unchecked: {}", notice.message)),
        NoticeKind::Note => ("note", notice.message.clone()),
    });
    let crashes = report.crashes.iter().map(|crash| ("error", crash.in_full()));
    let notifications =
        notices.chain(crashes).chain(report.failure.iter().map(|reason| ("error", reason.clone())));
    let notifications: Vec<_> =
        notifications.map(|(level, text)| json!({"level": level, "message": message(&text)})).collect();
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "clinch",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": Rule::ALL.iter().map(rule).collect::<Vec<_>>(),
            }},
            "invocations": [{
                "arguments": report.command,
                "executionSuccessful": report.failure.is_none(),
                "toolExecutionNotifications": notifications,
            }],
            "originalUriBaseIds": {ROOT_ID: {"uri": format!("file://{}", uri(&root.0.join("")))}},
            "results": report.findings.iter().map(|finding| root.result(finding, program)).collect::<Vec<_>>(),
        }],
    })
}

fn rule(rule: &Rule) -> Value {
    let help = explain::section(rule.name()).unwrap_or_default();
    json!({
        "id": rule.name(),
        "shortDescription": {"text": rule.summary()},
        "fullDescription": {"text": rule.summary()},
        "help": {"text": help, "markdown": help},
    })
}

/// Brackets would make a link out of a name from the program.
fn message(text: &str) -> Value {
    json!({"text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")})
}

fn uri(path: &Path) -> String {
    percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED).to_string()
}

/// The directory from which code scanning counts paths: the repository around the current one, or that itself.
struct SourceRoot(PathBuf);

impl SourceRoot {
    fn find() -> SourceRoot {
        let here = env::current_dir().unwrap_or_else(|_| "/".into());
        SourceRoot(here.ancestors().find(|directory| directory.join(".git").exists()).unwrap_or(&here).into())
    }

    /// Code scanning refuses a whole file if one location names no file, so `program` stands in where none is known.
    fn result(&self, finding: &Finding, program: &str) -> Value {
        let fix = finding.fix.as_ref().map(|fix| format!("help: {fix}"));
        let subject = finding.subject().map(|subject| format!("this concerns {subject}"));
        let spread = finding.spread();
        let lines = [&finding.message]
            .into_iter()
            .chain(&subject)
            .chain(&finding.why)
            .chain(&finding.notes)
            .chain(&spread)
            .chain(&fix);
        let place = |site: &Site| {
            let mut location = self.location(site.frame()?, program);
            location["message"] = message(&site.description());
            Some(location)
        };
        let created = finding.object.iter().flat_map(|object| &object.created);
        let mut related: Vec<_> = finding.sites.iter().chain(created).filter_map(place).collect();
        related.iter_mut().enumerate().for_each(|(index, location)| location["id"] = (index + 1).into());
        let stack = |(index, site): (usize, &Site)| {
            let frames: Vec<_> =
                site.stack.iter().map(|frame| json!({"location": self.location(frame, program)})).collect();
            json!({"message": message(&format!("({}) {}", index + 1, site.description())), "frames": frames})
        };
        let primary = finding.primary().and_then(|index| place(&finding.sites[index]));
        let mut result = json!({
            "ruleId": finding.rule.name(),
            "ruleIndex": Rule::ALL.iter().position(|&rule| rule == finding.rule),
            "level": finding.severity.name(),
            "message": message(&lines.map(String::as_str).collect::<Vec<_>>().join("\n")),
            "occurrenceCount": finding.count.max(1),
            "locations": [primary.unwrap_or_else(|| self.location(&Frame::default(), program))],
            "relatedLocations": related,
            "stacks": finding.sites.iter().enumerate().map(stack).collect::<Vec<_>>(),
        });
        if let Some(known) = finding.known {
            result["baselineState"] = if known { "unchanged" } else { "new" }.into();
        }
        result
    }

    fn location(&self, frame: &Frame, program: &str) -> Value {
        let path =
            &*super::source::real_path(frame.file.as_deref().or(frame.module.as_deref()).unwrap_or(program));
        let artifact = match path.strip_prefix(&self.0) {
            Err(_) if path.is_absolute() => json!({"uri": format!("file://{}", uri(path))}),
            below => json!({"uri": uri(below.unwrap_or(path)), "uriBaseId": ROOT_ID}),
        };
        let mut location = json!({"physicalLocation": {"artifactLocation": artifact}});
        if let Some(line) = frame.line.filter(|_| frame.file.is_some()) {
            location["physicalLocation"]["region"] = json!({"startLine": line});
        }
        if let Some(function) = &frame.function {
            location["logicalLocations"] = json!([{"fullyQualifiedName": function, "kind": "function"}]);
        }
        location
    }
}
