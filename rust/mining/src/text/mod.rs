//! The patterns as a file of rules.

use ettflow_rules::quoting::{comment, duration, name, string};

use crate::{Finding, Findings, History, Label, Pattern, wording};

const STREAM: &str = "Event";
/// The daemon has an output of this name.
const OVERFLOW: &str = "overflow";
const LONGEST_STREAM_NAME: usize = 100;
const INDENT: &str = "    ";

/// What the rules read.
pub struct Columns<'a> {
    pub key: Option<&'a str>,
    pub symbol: &'a str,
    /// The steps that lead to those two, each as JSON.
    pub steps: &'a [String],
}

/// Each label has an output stream, so that each has its own alarms. `preface` is the opening comment.
pub fn rules(all: &[Findings], history: &History, columns: &Columns, preface: &[String]) -> String {
    let mut lines: Vec<_> = preface.iter().map(|line| format!("-- {}", comment(line))).collect();
    lines.push(String::new());
    lines.extend(columns.steps.iter().map(|step| format!("@step({})", string(step))));
    let fields = columns.key.filter(|key| *key != columns.symbol).into_iter().chain([columns.symbol]);
    let fields: Vec<_> = fields.map(|field| format!("{} string", name(field))).collect();
    lines.push(format!("define stream {STREAM} ({});\n", fields.join(", ")));

    let writer = Writer { history, columns };
    let mut queries: Vec<_> =
        all.iter().zip(1..).flat_map(|(findings, number)| writer.label(findings, number)).collect();
    if !all.iter().flat_map(|findings| &findings.patterns).any(|finding| finding.is_strong) {
        let why = "-- Rules need a query. This one gives no alert, and can go once there is another.";
        queries.push(format!(
            "{why}\nfrom {STREAM}[false]\nselect '' as key, '' as label\ninsert into `No pattern`;"
        ));
    }
    let queries = queries.join("\n\n");
    lines.push(match columns.key {
        Some(key) => format!(
            "partition with ({} of {STREAM})\nbegin\n{}\nend;\n",
            name(key),
            prefixed(INDENT, &queries)
        ),
        None => queries + "\n",
    });
    lines.join("\n")
}

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

struct Writer<'a> {
    history: &'a History<'a>,
    columns: &'a Columns<'a>,
}

impl Writer<'_> {
    /// A query for each pattern, and one that thins out their matches.
    fn label(&self, findings: &Findings, number: usize) -> Vec<String> {
        let Findings { label: Label { name: label, title, .. }, patterns, hold_off, .. } = findings;
        let is_taken =
            [STREAM, OVERFLOW].contains(&&**title) || title.starts_with('#') || title.ends_with(" matches");
        let output = if is_taken || title.len() > LONGEST_STREAM_NAME {
            format!("label {number}")
        } else {
            title.clone()
        };
        let matches = match self.columns.key {
            Some(_) => format!("#{}", name(&output)),
            None => name(&format!("{output} matches")),
        };
        let mut queries = Vec::new();
        for (finding, number) in patterns.iter().zip(1..) {
            let query = format!(
                "@info(name={})\nfrom {}\nselect {}\ninsert into {matches};",
                string(&format!("{output} {number}")),
                self.input(&finding.pattern),
                self.selected(label, finding)
            );
            let weak =
                "-- It is right less often than min_precision. To use it, take the marks off its lines.";
            let query =
                if finding.is_strong { query } else { format!("{weak}\n{}", prefixed("-- ", &query)) };
            queries.push(format!("-- {}.\n{query}", comment(&finding.sentence)));
        }
        if let Some(strongest) = patterns.first() {
            let (hold_off, output) = (duration(*hold_off), name(&output));
            let query =
                format!("from {matches}\nselect *\noutput first every {hold_off}\ninsert into {output};");
            queries.push(match strongest.is_strong {
                true => format!("-- Matches that overlap give one alert.\n{query}"),
                false => format!(
                    "-- Any pattern above needs this too, so that matches that overlap give one alert.\n{}",
                    prefixed("-- ", &query)
                ),
            });
        }
        queries
    }

    /// The names of the first and the last step, which must not be those of fields.
    fn step_names(&self) -> [&str; 2] {
        let is_field = |name: &&str| self.columns.key == Some(name) || self.columns.symbol == *name;
        [["first", "e1", "a"], ["final", "e2", "z"]]
            .map(|names| names.into_iter().find(|name| !is_field(name)).unwrap_or_default())
    }

    fn input(&self, pattern: &Pattern) -> String {
        let (shape, [first, last]) = (&pattern.shape, self.step_names());
        let filter =
            |symbol| format!("{} == {}", name(self.columns.symbol), string(self.history.name_of(symbol)));
        let between =
            shape.between.map(|symbol| format!("not {STREAM}[{}] and ", filter(symbol))).unwrap_or_default();
        let mut lines = vec![format!("every {first}={STREAM}[{}]", filter(shape.steps[0]))];
        // Repeats are written out, since `every A<4>` would skip matches that overlap.
        for (at, &symbol) in shape.steps.iter().enumerate().skip(1) {
            // `within` limits a closing absence too, so the steps then need a limit of their own.
            lines.push(if shape.silence.is_some() && at + 1 == shape.steps.len() {
                let in_time = format!(
                    "eventTimestamp({last}) - eventTimestamp({first}) <= {}",
                    duration(pattern.within)
                );
                format!("-> {between}{last}={STREAM}[{} and {in_time}]", filter(symbol))
            } else {
                format!("-> {between}{STREAM}[{}]", filter(symbol))
            });
        }
        lines.extend(
            shape
                .silence
                .map(|(symbol, wait)| format!("-> not {STREAM}[{}] for {}", filter(symbol), duration(wait))),
        );
        lines.extend((pattern.longest() > 0).then(|| format!("within {}", duration(pattern.longest()))));
        lines.join(&format!("\n{INDENT}"))
    }

    fn selected(&self, label: &str, finding: &Finding) -> String {
        let key = self.columns.key.map(|key| format!("{}.{} as key, ", self.step_names()[0], name(key)));
        let [label, words, promise] =
            [label, &finding.words, &wording::promise(&finding.figures)].map(string);
        format!(
            "{}{label} as label,\n{INDENT}{words} as pattern,\n{INDENT}{promise} as record",
            key.unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests;
