//! Takes columns from lines of text. A line that does not match is left out, and counted.

use ettflow_values::wording::quoted;

use super::{Need, Step, Uses};
use crate::{
    Pass, Reason, Result,
    decode::{Pattern, VALUE},
    hook::Hooks,
    spec::Builds,
    table::{Column, Table, Texts},
};

options! {
    pub struct Options {
        pattern: Pattern,
        column: String = VALUE,
    }
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        Ok(Box::new(self))
    }
}

impl Step for Options {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (table, texts) = pass.sift(table, |table, pass| table.column(&self.column)?.written(pass))?;
        // What follows in an event of several lines was joined to it for not matching.
        let line = |row| texts.get(row).and_then(|text| text.lines().next());
        let found: Vec<_> = (0..table.len()).map(|row| self.pattern.groups(line(row)?)).collect();
        let misses: Vec<_> = (0..table.len()).filter(|&row| found[row].is_none()).collect();
        if let Some(&first) = misses.first() {
            let (count, rows, example) = (misses.len(), table.len(), quoted(line(first).unwrap_or_default()));
            pass.warn(|| {
                format!(
                    "{count} of {rows} lines do not match the pattern, and were skipped, such as {example}"
                )
            })?;
        }
        for row in misses.into_iter().filter(|_| !pass.is_strict()).collect::<Vec<_>>() {
            pass.reject(&table, row, Reason::BadValue, "it does not match the pattern".into())?;
        }
        let mut table = table.filter(found.iter().map(Option::is_some).collect::<Vec<_>>())?;
        for (at, name) in self.pattern.names().iter().enumerate() {
            // Rows that have come with their times, as the daemon's do, are in order by those.
            if pass.time_column() != Some(name) || table.find(name)?.is_none() {
                table.put(Column::new(
                    &**name,
                    found.iter().flatten().map(|groups| groups[at]).collect::<Texts>().plain()?,
                ));
            }
        }
        Ok(table)
    }

    fn uses(&self) -> Uses {
        Uses {
            reads: vec![Need::text(&self.column)],
            makes: self.pattern.names().to_vec(),
            ..Uses::default()
        }
    }
}
