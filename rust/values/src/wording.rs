//! Values in messages.

const LONGEST_QUOTE: usize = 80;
const MOST_LISTED: usize = 60;

/// Text in quotes, on one line, and cut if it is long.
pub fn quoted(text: &str) -> String {
    let mut shown = String::from("'");
    for letter in text.chars().take(LONGEST_QUOTE) {
        if letter.is_control() { shown.extend(letter.escape_debug()) } else { shown.push(letter) }
    }
    shortened(&(shown + "'"))
}

pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Names in quotes, or the first of very many.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MOST_LISTED).map(quoted).collect();
    match names.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A count with commas between its thousands.
pub fn grouped(count: impl ToString) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// In the largest unit of which it is two or more, such as "2.5 s" or "95 min".
pub fn duration(nanos: f64) -> String {
    let units = [(86_400e9, "days"), (3600e9, "h"), (60e9, "min"), (1e9, "s")];
    let (size, unit) = units.into_iter().find(|&(size, _)| nanos >= 2.0 * size).unwrap_or((1e6, "ms"));
    let amount = nanos / size;
    format!("{amount:.*} {unit}", usize::from(amount < 10.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_fit_on_a_line() {
        assert_eq!(quoted("a\nb"), r"'a\nb'");
        assert_eq!(quoted(&"é".repeat(999)).chars().count(), LONGEST_QUOTE + 3);
        assert_eq!([1, 999, 1000, 1_234_567].map(grouped), ["1", "999", "1,000", "1,234,567"]);
    }
}
