//! The recent past of some signals, at each event that meets a condition.

use std::sync::Arc;

use arrow_array::{Array, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use ettflow_rules::{Column, Statistic, Type, signals::PredicateWindow};
use ettflow_values::{time::TimeReader, wording::grouped};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    Memory, Need, Step, Uses,
    formula::{Formula, constants},
    signal::{MaxKeys, Signals},
};
use crate::{
    Error, Pass, Result,
    hook::{Hook, Hooks, Role},
    rules::Late,
    spec::{Builds, Duration, HookName, Json, Names, Setting, time_reader, wrong},
    table::Table,
};

pub const KIND: &str = "predicate_window";

choice! {
    pub enum Measure {
        "count" => Count, "sum" => Sum, "mean" => Mean, "min" => Min, "max" => Max,
        "std" => Std, "std_population" => StdPopulation,
    }
}

options! {
    pub struct Options {
        signals: Names,
        duration: Duration,
        time: String,
        /// An expression, or a hook.
        condition: Option<Json>,
        parameters: Option<IndexMap<String, Json>>,
        statistics: Vec<Measure> = [],
        values: bool = true,
        key: Names = null,
        late: Late = "raise",
        time_unit: String = "s",
        time_format: Option<String>,
        timezone: String = "UTC",
        max_keys: MaxKeys = (crate::limits::HEAVY_KEYS),
    }
}

enum Condition {
    Always,
    Formula(Formula),
    Hook(Arc<dyn Hook>),
}

struct Window {
    columns: Names,
    time: String,
    reader: TimeReader,
    condition: Condition,
    signals: Signals<PredicateWindow>,
}

impl Measure {
    fn statistic(self) -> Statistic {
        match self {
            Self::Count => Statistic::Count,
            Self::Sum => Statistic::Sum,
            Self::Mean => Statistic::Mean,
            Self::Min => Statistic::Min,
            Self::Max => Statistic::Max,
            Self::Std => Statistic::SampleDeviation,
            Self::StdPopulation => Statistic::Deviation,
        }
    }
}

impl Options {
    fn condition(&self, hooks: &dyn Hooks) -> Result<Condition> {
        let parameters = self.parameters.clone().unwrap_or_default();
        constants(&parameters)?;
        match (&self.condition, self.condition.as_ref().and_then(HookName::of)) {
            (None, _) => Ok(Condition::Always),
            (Some(Json::String(text)), _) => {
                Formula::new(text, &parameters, Type::Bool, "condition").map(Condition::Formula)
            }
            (_, Some(HookName(name))) => hooks.load(&name).map(Condition::Hook),
            (Some(other), None) => Err(wrong("condition", "an expression", other)),
        }
    }
}

impl Builds<Box<dyn Step>> for Options {
    fn settled(mut self) -> Result<Self> {
        for value in self.parameters.get_or_insert_default().values_mut() {
            *value = value.as_f64().map_or_else(|| value.clone(), Json::from);
        }
        Ok(self)
    }

    fn build(self, hooks: &dyn Hooks) -> Result<Box<dyn Step>> {
        let lists = self.values.then(|| (json!("values"), Statistic::Collect));
        let measures = self.statistics.iter().map(|measure| (measure.write(), measure.statistic()));
        let wanted: IndexMap<Json, Statistic> = lists.into_iter().chain(measures).collect();
        if self.signals.is_empty() || wanted.is_empty() {
            return Err(Error::Option(
                "a predicate window needs signals, and either their values or statistics".into(),
            ));
        }
        if self.duration.nanos == 0 {
            return Err(Error::Option("duration must be above zero".into()));
        }
        let (mut results, mut statistics) = (Vec::new(), Vec::new());
        for (number, signal) in self.signals.iter().enumerate() {
            results
                .extend(wanted.keys().filter_map(Json::as_str).map(|measure| format!("{signal}_{measure}")));
            statistics.extend(wanted.values().map(|&statistic| (statistic, number)));
        }
        let window = PredicateWindow::new(self.duration.nanos, &statistics, self.late == Late::Retime);
        let shape = json!({"duration": self.duration.nanos, "results": results});
        Ok(Box::new(Window {
            reader: time_reader(&self.time_unit, &self.time_format, &self.timezone)?,
            condition: self.condition(hooks)?,
            signals: Signals::new(KIND, window, self.key, self.max_keys, shape, results),
            columns: self.signals,
            time: self.time,
        }))
    }
}

impl Condition {
    fn holds(&self, table: &Table, pass: &mut Pass) -> Result<Column> {
        Ok(Column::Bool(match self {
            Self::Formula(formula) => return formula.evaluate(table, pass),
            Self::Hook(hook) if !pass.is_tentative() => {
                pass.call_for_column(hook, Role::Condition, table)?.flags(&mut Pass::plain())?
            }
            _ => BooleanArray::new(BooleanBuffer::new_set(table.len()), None),
        }))
    }
}

impl Step for Window {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (mut table, mut times) =
            pass.sift(table, |table, pass| table.column(&self.time)?.times(&self.reader, pass))?;
        if times.null_count() > 0 || !times.values().is_sorted() {
            let sorted;
            (table, sorted) =
                table.in_time_order(times.iter().map(|time| time.unwrap_or(i64::MAX)).collect())?;
            times = sorted.into_iter().map(|time| (time < i64::MAX).then_some(time)).collect();
        }
        let rows = table.len();
        let (table, (mut columns, keys)) = pass.sift(table, |table, pass| {
            // Only a row with a bad value goes, and the times are read again only then.
            if table.len() < rows {
                times = table.column(&self.time)?.times(&self.reader, pass)?;
            }
            let signals =
                self.columns.iter().map(|name| table.column(name)?.floats(pass).map(Column::Double));
            let mut columns = signals.collect::<Result<Vec<_>>>()?;
            columns.insert(0, self.condition.holds(table, pass)?);
            Ok((columns, self.signals.keys(table, pass)?))
        })?;
        let known = NullBuffer::union(times.nulls(), keys.as_ref().and_then(Array::nulls));
        columns.insert(0, Column::Long(times));
        if let skipped @ 1.. = known.map_or(0, |known| known.null_count()) {
            pass.skipped += skipped;
            pass.warn(|| {
                format!(
                    "a predicate window skipped {} of the rows, for lack of a time or a key",
                    grouped(skipped)
                )
            })?;
        }
        self.signals.extend(table, keys, columns, pass)
    }

    fn uses(&self) -> Uses {
        let mut reads: Vec<_> =
            [&self.time].into_iter().chain(self.columns.iter()).map(|name| Need::any(name)).collect();
        if let Condition::Formula(formula) = &self.condition {
            reads.extend(formula.needs());
        }
        Uses { has_hook: matches!(self.condition, Condition::Hook(_)), ..self.signals.uses(reads) }
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(&self.signals)
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        Some(&mut self.signals)
    }
}
