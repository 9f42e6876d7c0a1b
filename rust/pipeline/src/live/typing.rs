//! Gives hooks numbers and truth values where events have text that spells them.
//!
//! A field's first value settles its type. So that nothing depends on how events are batched, a row that
//! settles a type, or does not fit one, comes to the hook alone. If the hook fails on an event, it gets it
//! once more in the event's own types, so that one odd first value cannot make it fail for good.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use arrow_array::{ArrayRef, BooleanArray, Float64Array, NullArray, UInt32Array};
use arrow_select::take::take;
use ettflow_store::latest::checkpoint as stored;
use ettflow_values::{
    field::folded,
    notation::Notation,
    number::{self, reading},
    text,
};

use crate::{
    Error, Pass, Result,
    hook::{Hook, Hooks, Role},
    table::{Column, Origins, Streams, Table, Texts},
};

/// With more digits than a float holds, a number is an id.
const MOST_DIGITS: usize = 15;
/// Far more than hooks get at once.
const MOST_FIELDS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldType {
    Number,
    Flag,
    Text,
}

impl FieldType {
    fn of(reading: &str) -> Self {
        match () {
            () if Notation::Flag.fits(reading) => Self::Flag,
            () if Self::Number.fits(reading) => Self::Number,
            () => Self::Text,
        }
    }

    fn fits(self, reading: &str) -> bool {
        match self {
            Self::Number => {
                reading.bytes().take_while(u8::is_ascii_digit).count() <= MOST_DIGITS
                    && Notation::Decimal('.').fits(reading)
                    && reading.parse::<f64>().is_ok()
            }
            Self::Flag => Notation::Flag.fits(reading),
            Self::Text => true,
        }
    }

    /// Whether a value has the same name once it is of this type.
    fn keeps_name(self, written: &str) -> bool {
        reading(written).is_some()
            && (self != Self::Number || text::of_digits(written) == text::name(written))
    }
}

/// Loads the hooks of one detector or set of rules.
pub struct Typing<'a> {
    hooks: &'a dyn Hooks,
    /// The fields that stay text, folded.
    text: Arc<[String]>,
    /// Those that are read as names after the hooks, which is known once all that reads them is built.
    names: Arc<OnceLock<Vec<String>>>,
    loaded: RefCell<Vec<(String, Arc<Typed>)>>,
}

impl<'a> Typing<'a> {
    pub fn new<'b>(hooks: &'a dyn Hooks, text: impl Iterator<Item = &'b str>) -> Self {
        Self { hooks, text: text.map(folded).collect(), names: Arc::default(), loaded: RefCell::default() }
    }

    /// Gives each hook the types that the one of its name had, and gives them all for saving.
    pub fn finish(
        self,
        names: Vec<String>,
        mut earlier: BTreeMap<String, BTreeMap<String, stored::FieldType>>,
    ) -> FieldTypes {
        self.names.get_or_init(|| names.iter().map(|name| folded(name)).collect());
        for (place, hook) in &*self.loaded.borrow() {
            let restored = |(field, ty)| match ty {
                stored::FieldType::Number => (field, FieldType::Number),
                stored::FieldType::Flag => (field, FieldType::Flag),
                stored::FieldType::Text => (field, FieldType::Text),
            };
            *hook.types() = earlier.remove(place).into_iter().flatten().map(restored).collect();
        }
        FieldTypes(self.loaded.into_inner())
    }
}

impl Hooks for Typing<'_> {
    fn load(&self, name: &str) -> Result<Arc<dyn Hook>> {
        let (hook, text, names) = (self.hooks.load(name)?, self.text.clone(), self.names.clone());
        let (typed, mut loaded) =
            (Arc::new(Typed { hook, text, names, types: Mutex::default() }), self.loaded.borrow_mut());
        let uses = loaded
            .iter()
            .filter(|(place, _)| place.split_once(' ').is_some_and(|(_, other)| other == name))
            .count();
        loaded.push((format!("{uses} {name}"), typed.clone()));
        Ok(typed)
    }
}

pub struct FieldTypes(Vec<(String, Arc<Typed>)>);

impl FieldTypes {
    pub fn store(&self) -> BTreeMap<String, BTreeMap<String, stored::FieldType>> {
        let store = |(field, ty): (&String, &FieldType)| match ty {
            FieldType::Number => (field.clone(), stored::FieldType::Number),
            FieldType::Flag => (field.clone(), stored::FieldType::Flag),
            FieldType::Text => (field.clone(), stored::FieldType::Text),
        };
        self.0.iter().map(|(place, hook)| (place.clone(), hook.types().iter().map(store).collect())).collect()
    }
}

struct Typed {
    hook: Arc<dyn Hook>,
    text: Arc<[String]>,
    names: Arc<OnceLock<Vec<String>>>,
    /// By the field's name, after that of its stream where the hook takes several.
    types: Mutex<BTreeMap<String, FieldType>>,
}

/// What one call does that is out of the ordinary. Each needs its row to be alone.
#[derive(Default)]
struct Oddities {
    /// Whether each field has the type of its value, whatever is settled.
    is_retry: bool,
    /// Whether that would make a difference.
    has_other_types: bool,
    /// The rows' origins, where they are known.
    rows: Vec<Option<u32>>,
    settled: Vec<(String, FieldType)>,
    /// Each field that the hook does not get as it was sent, with what it gets, if anything.
    altered: Vec<(Column, Option<ArrayRef>)>,
}

impl Typed {
    fn types(&self) -> MutexGuard<'_, BTreeMap<String, FieldType>> {
        self.types.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn all_typed(&self, role: Role, mut given: Streams, is_retry: bool) -> Result<(Streams, Oddities)> {
        let mut odd = Oddities { is_retry, ..Oddities::default() };
        for (stream, table) in &mut given {
            let columns = std::mem::take(&mut table.columns).into_iter();
            let typed = columns
                .filter_map(|column| self.typed(stream, column, &table.origins, role, &mut odd).transpose());
            table.columns = typed.collect::<Result<_>>()?;
        }
        Ok((given, odd))
    }

    /// The column as the hook gets it, or None if it has a value that does not fit.
    fn typed(
        &self,
        stream: &str,
        column: Column,
        origins: &Origins,
        role: Role,
        odd: &mut Oddities,
    ) -> Result<Option<Column>> {
        let fold = folded(&column.name);
        if !(column.is_text() || column.values.data_type().is_null()) {
            return Ok(Some(column));
        }
        let field =
            if stream.is_empty() { column.name.to_string() } else { format!("{stream}/{}", column.name) };
        let texts = column.written(&mut Pass::plain())?;
        if self.text.contains(&fold) {
            return Ok(Some(column.holding(texts.plain()?)));
        }
        let first = texts
            .iter()
            .enumerate()
            .find_map(|(row, written)| Some((row, FieldType::of(reading(written?)?))));
        let (known, own) = (self.types().get(&field).copied(), first.map(|(_, ty)| ty));
        // Nothing tells yet whether a word such as "unknown" is a state or a gap, so it is tried as each.
        let is_word = |row: &usize| texts.get(*row).is_some_and(|word| !word.eq_ignore_ascii_case("nan"));
        let unsettled = if known.is_some() { 0 } else { first.map_or(texts.len(), |(row, _)| row) };
        if let words @ [_, ..] = &(0..unsettled).filter(is_word).collect::<Vec<_>>()[..]
            && !odd.is_retry
        {
            odd.rows.extend(words.iter().map(|&row| origins.get(row)));
            odd.has_other_types = true;
            return Ok(Some(column.holding(texts.plain()?)));
        }
        let ty = if odd.is_retry { own.or(known) } else { known.or(own) };
        odd.has_other_types |= own.is_some() && ty != own;
        odd.rows.extend(first.filter(|_| known.is_none()).map(|(row, _)| origins.get(row)));
        // Text that the hook cannot use gives way. Numbers do not, or a glitch would turn them into text.
        odd.settled.extend(
            ty.filter(|_| ty != known && known.is_none_or(|known| known == FieldType::Text))
                .map(|ty| (field, ty)),
        );
        if ty == Some(FieldType::Text) {
            return Ok(Some(column.holding(texts.plain()?)));
        }
        let is_name = matches!(role, Role::Step | Role::Join)
            && self.names.get().is_some_and(|names| names.contains(&fold));
        let (rows_before, mut fits) = (odd.rows.len(), true);
        for (row, written) in texts.iter().enumerate().filter_map(|(row, written)| Some((row, written?))) {
            let is_misfit = reading(written).zip(ty).is_some_and(|(reading, ty)| !ty.fits(reading));
            if is_misfit || (is_name && !ty.is_some_and(|ty| ty.keeps_name(written))) {
                odd.rows.push(origins.get(row));
            }
            fits &= !is_misfit;
        }
        let given = fits.then(|| converted(&texts, ty));
        if odd.rows.len() > rows_before {
            odd.altered.push((column.clone(), given.clone()));
        }
        Ok(given.map(|values| column.holding(values)))
    }
}

fn converted(texts: &Texts, ty: Option<FieldType>) -> ArrayRef {
    match ty {
        Some(FieldType::Flag) => {
            Arc::new(texts.iter().map(|text| number::flag(text?).ok()?).collect::<BooleanArray>())
        }
        Some(_) => Arc::new(texts.iter().map(|text| number::float(text?).ok()?).collect::<Float64Array>()),
        // The null type compares with numbers and with text alike.
        None => Arc::new(NullArray::new(texts.len())),
    }
}

impl Hook for Typed {
    fn call(&self, role: Role, given: Streams) -> Result<Streams> {
        // Steps before it may have left nothing, which with other batches it would not hear of.
        if given.iter().all(|(_, table)| table.is_empty()) {
            return Ok(given);
        }
        let ((typed, mut odd), is_alone) =
            (self.all_typed(role, given.clone(), false)?, Origins::only(&given).is_some());
        if !odd.rows.is_empty() && !is_alone {
            return Err(Error::Apart(odd.rows.into_iter().flatten().collect()));
        }
        let may_retry = is_alone && odd.has_other_types;
        let before = (may_retry && self.has_state()).then(|| self.snapshot()).transpose()?;
        let mut made = match self.hook.call(role, typed) {
            Err(_) if may_retry => {
                before.map(|state| self.restore(&state)).transpose()?;
                let retyped;
                (retyped, odd) = self.all_typed(role, given, true)?;
                self.hook.call(role, retyped)?
            }
            outcome => outcome?,
        };
        let mut types = self.types();
        if types.len() < MOST_FIELDS {
            types.extend(odd.settled);
        }
        if matches!(role, Role::Step | Role::Join) {
            made.iter_mut().try_for_each(|(_, table)| put_back(table, &odd.altered))?;
        }
        Ok(made)
    }

    fn has_state(&self) -> bool {
        self.hook.has_state()
    }

    fn snapshot(&self) -> Result<Vec<u8>> {
        self.hook.snapshot()
    }

    fn restore(&self, state: &[u8]) -> Result<()> {
        self.hook.restore(state)
    }
}

/// Gives the rows that came of one event the fields that the hook did not get or did not change, as they were sent.
fn put_back(made: &mut Table, altered: &[(Column, Option<ArrayRef>)]) -> Result<()> {
    for (sent, given) in altered {
        let found = made.columns.iter().find(|column| column.name == sent.name);
        match (found, given) {
            (Some(found), Some(given)) if &found.values == given => made.put(sent.clone()),
            (None, None) if sent.len() == 1 => {
                made.put(sent.holding(take(&sent.values, &UInt32Array::from_value(0, made.len()), None)?))
            }
            (None, None) if sent.len() == made.len() => made.put(sent.clone()),
            _ => {}
        }
    }
    Ok(())
}
