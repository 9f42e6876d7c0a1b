//! Reads a column of text as times. One spelling must fit all of it.

use super::{
    DAY, TimeReader, Unreadable, Written, count,
    reader::{AHEAD, Context, FORMAT_OPTION, Form, now, unless_placeholder},
};
use crate::number::reading;

/// 1990 to 2049, as a spreadsheet counts.
const LIKELY_DAYS: std::ops::Range<i128> = 32_874..54_789;

/// [`Self::narrow`] it by every piece of a column, and then [`Self::read`] each value.
#[derive(Clone, Debug)]
pub struct Survey {
    pub reader: TimeReader,
    /// Those that fit all so far. None before the first value.
    forms: Option<Vec<Form>>,
    example: Option<String>,
    /// Whether all its numbers could be a spreadsheet's days. None before the first.
    may_be_days: Option<bool>,
    /// Of dates with no year: a text from each day in the order met, and the latest that any may be.
    days: Vec<(i128, String)>,
    latest: Option<i64>,
}

impl Survey {
    pub fn new(reader: TimeReader) -> Self {
        Self { reader, forms: None, example: None, may_be_days: Some(false), days: Vec::new(), latest: None }
    }

    /// For a file, which may have come out of a spreadsheet.
    pub fn of_file(reader: TimeReader) -> Self {
        Self { may_be_days: (!reader.counts_seconds_unasked()).then_some(false), ..Self::new(reader) }
    }

    /// Rules out the spellings that do not fit these rows. If none is left, it gives the row at fault.
    pub fn narrow<'a>(
        &mut self,
        rows: impl Iterator<Item = Option<&'a str>> + Clone,
    ) -> Result<(), (usize, Unreadable)> {
        let texts = rows.enumerate().filter_map(|(row, text)| Some((row, reading(text?)?)));
        let Some((_, first)) = texts.clone().next() else { return Ok(()) };
        let forms = self.forms.get_or_insert_with(|| self.reader.forms_like(first));
        if self.example.is_none() {
            let fitting = texts.clone().find(|(_, text)| forms.iter().any(|form| form.fits(text)));
            self.example = fitting.map(|(_, text)| text.to_owned());
        }
        // With one form left there is nothing to choose, and reading finds what does not fit it.
        if forms.len() > 1 {
            let misfits = |form: &Form| {
                let mut rows = texts.clone().filter(|(_, text)| !form.fits(text)).map(|(row, _)| row);
                rows.next().map(|first| (rows.count(), first))
            };
            let faults: Vec<_> = forms.iter().map(misfits).collect();
            // The spelling that fails least is the likeliest to be meant, so its first failure is the fault.
            if let Some(&Some((_, row))) = faults.iter().min_by_key(|fault| fault.map(|(more, _)| more)) {
                return Err((row, self.reader.misfit(self.example.as_deref())));
            }
            let mut faults = faults.iter();
            forms.retain(|_| faults.next() == Some(&None));
        }
        if forms[..] == [Form::Count] && self.may_be_days != Some(false) {
            let is_day = |(_, text)| count::scaled(text, 1).is_some_and(|day| LIKELY_DAYS.contains(&day));
            self.may_be_days = Some(texts.clone().all(is_day));
        }
        if let [Form::Spelled(spelling)] = &forms[..]
            && !spelling.has_year
        {
            for (spelled, text) in texts.filter_map(|(_, text)| Some((spelling.read(text)?, text))) {
                let day = spelled.nanos / i128::from(DAY);
                if !self.days.iter().rev().any(|(known, _)| *known == day) {
                    self.days.push((day, text.to_owned()));
                }
            }
            self.latest = self.end_of_days();
        }
        Ok(())
    }

    /// A log with no years ends as lately as it can have.
    fn end_of_days(&self) -> Option<i64> {
        let [Form::Spelled(spelling)] = self.forms.as_deref()? else { return None };
        let last = last_of(&self.days)?;
        let mut ends = std::iter::successors(Some(now() + AHEAD), |end| Some(end - 365 * DAY))
            .take(9)
            .filter_map(|before| i64::try_from(spelling.read_up_to(last, before)?.nanos).ok())
            .map(|end| end - end.rem_euclid(DAY) + DAY);
        // Only some years have a leap day.
        let is_near = |text: &String, end| {
            spelling
                .read_up_to(text, end)
                .is_some_and(|read| i128::from(end) - read.nanos <= (366 * DAY).into())
        };
        ends.find(|&end| self.days.iter().all(|(_, text)| is_near(text, end)))
    }

    /// Lets the files of one log that tell day from month do so for those that cannot.
    pub fn agree(surveys: &mut [&mut Self]) {
        let only_form = |survey: &&mut Self| survey.forms.clone().filter(|forms| forms.len() == 1);
        let settled: Vec<Form> = surveys.iter().filter_map(only_form).flatten().collect();
        let counts_seconds = surveys.iter().any(|survey| survey.may_be_days == Some(false));
        let mut days: Vec<_> = surveys.iter().flat_map(|survey| survey.days.clone()).collect();
        days.dedup_by_key(|(day, _)| *day);
        for survey in surveys {
            if !survey.days.is_empty() {
                survey.days.clone_from(&days);
                survey.latest = survey.end_of_days().or(survey.latest);
            }
            if let Some(forms) =
                survey.forms.as_mut().filter(|forms| forms.iter().any(|form| settled.contains(form)))
            {
                forms.retain(|form| settled.contains(form));
            }
            if counts_seconds {
                survey.may_be_days = Some(false);
            }
        }
    }

    #[inline]
    pub fn read(&self, text: &str) -> Result<Option<Written>, Unreadable> {
        let Some(text) = reading(text) else { return Ok(None) };
        if self.may_be_days == Some(true) {
            let problem = format!(
                "may be a spreadsheet's day number or seconds: give {FORMAT_OPTION} 'excel' or 'epoch'"
            );
            return Err(problem.into());
        }
        let context = Context { example: self.example.as_deref(), latest: self.latest };
        unless_placeholder(self.reader.read_by(self.forms.as_deref().unwrap_or_default(), text, &context))
    }
}

/// The day on which a log with no years ends: by the order of its rows, or else before its longest gap.
fn last_of(days: &[(i128, String)]) -> Option<&str> {
    let ahead = |from: i128, to: i128| (to - from).rem_euclid(366);
    let runs_on = |sign: i128| {
        let steps = || days.windows(2).map(move |pair| ahead(sign * pair[0].0, sign * pair[1].0));
        steps().all(|step| step <= 183) && steps().sum::<i128>() < 366
    };
    let gap = |(day, _): &&(i128, String)| {
        days.iter().map(|(other, _)| ahead(*day, *other)).filter(|&gap| gap > 0).min()
    };
    let last = match () {
        () if runs_on(1) => days.last(),
        () if runs_on(-1) => days.first(),
        () => days.iter().max_by_key(gap),
    };
    last.map(|(_, text)| &**text)
}
