//! Cuts a key's endless events into runs, each with a name of its own: after a pause, or at a symbol.

use ettflow_values::interrupt;
use hashbrown::HashSet;

use super::{
    Memory, Need, Step, Uses,
    latest::{Groups, Latest, Values},
};
use crate::{
    Error, Pass, Result,
    hook::Hooks,
    spec::{Builds, Duration, Name, Names, Whole},
    table::{Column, Table, Texts},
};

const KIND: &str = "runs";

options! {
    pub struct Options {
        key: Names,
        after: Option<Duration>,
        column: Option<String>,
        at: Vec<Name> = [],
        into: String = "run",
        time: Option<String>,
        max_keys: Whole<1> = (crate::limits::KEYS),
    }
}

struct Runs {
    options: Options,
    openers: HashSet<String>,
    /// The number of each key's run, and the time of its latest row.
    latest: Latest,
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        if self.column.is_some() == self.at.is_empty() || (self.after.is_none() && self.at.is_empty()) {
            let needs =
                "runs needs after, the pause that ends a run, or at and column, the symbols that begin one";
            return Err(Error::Option(needs.into()));
        }
        let mut latest = Latest::new(KIND, self.key.clone(), self.max_keys.size(), 2, Vec::new())?;
        latest.time_field = Some(1);
        Ok(Box::new(Runs {
            openers: self.at.iter().filter_map(Name::plain).collect(),
            options: self,
            latest,
        }))
    }
}

impl Step for Runs {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        self.latest.begin();
        let Options { after, column, into, time, .. } = &self.options;
        let (mut table, (times, symbols, keys)) = pass.sift(table, |table, pass| {
            let times = after.as_ref().map(|_| pass.times_of(table, time.as_deref(), "UTC")).transpose()?;
            let symbols = column.as_ref().map(|column| table.column(column)?.names(pass)).transpose()?;
            Ok((times.map(|times| times.iter().collect::<Vec<_>>()), symbols, self.latest.keys(table, pass)?))
        })?;
        let groups = Groups::new(keys.as_ref(), table.len())?;
        let read = |values: &Values| {
            [0, 1].map(|at| values[at].as_deref().and_then(|text| text.parse::<i64>().ok()))
        };
        let mut states: Vec<_> = self.latest.held(&groups)?.iter().map(read).collect();
        let mut names = Vec::with_capacity(table.len());
        for (row, group) in groups.of_row.iter().enumerate() {
            interrupt::check_at(row)?;
            names.push(group.map(|group| {
                let ([number, last], now) = (&mut states[group], times.as_ref().and_then(|times| times[row]));
                let pause = now.zip(*last).map(|(now, last)| now.saturating_sub(last));
                let is_new = number.is_none()
                    || pause.zip(after.as_ref()).is_some_and(|(pause, after)| pause > after.nanos)
                    || symbols
                        .as_ref()
                        .and_then(|symbols| symbols.get(row))
                        .is_some_and(|it| self.openers.contains(it));
                *last = now.max(*last);
                let number = number.insert(number.unwrap_or(0) + i64::from(is_new));
                format!("{}#{number}", keys.as_ref().and_then(|keys| keys.get(row)).unwrap_or_default())
            }));
        }
        table.put(Column::new(&**into, names.into_iter().collect::<Texts>().plain()?));
        if !pass.is_rehearsal() {
            let written = states
                .iter()
                .map(|state| state.iter().map(|part| part.map(|part| part.to_string().into())).collect());
            self.latest.hold(&groups, written, self.latest.types.clone(), pass.clock)?;
        }
        Ok(table)
    }

    fn uses(&self) -> Uses {
        let Options { key, column, into, time, .. } = &self.options;
        let reads = column.iter().map(|name| Need::text(name)).chain(time.iter().map(|name| Need::any(name)));
        Uses { makes: vec![into.clone()], ..Uses::keyed(key, reads) }
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(&self.latest)
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        Some(&mut self.latest)
    }
}
