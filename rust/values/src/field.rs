//! The names of fields and columns.

use unicode_normalization::UnicodeNormalization;

/// A name without what people vary: `Case ID` and `case_id` are one.
pub fn folded(name: &str) -> String {
    let counts = |letter: &char| !letter.is_whitespace() && !matches!(letter, '_' | '\u{feff}');
    // By way of capitals, so that ß is ss.
    name.nfkc().filter(counts).flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// The places of the names that `wanted` may stand for: those spelled just so, or else those that fold alike.
pub fn find<'a>(wanted: &str, present: impl Iterator<Item = &'a str> + Clone) -> Vec<usize> {
    let places = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
        present.clone().enumerate().filter(|(_, name)| fits(name)).map(|(place, _)| place).collect()
    };
    let exact = places(&|name| name == wanted || name.trim() == wanted);
    if !exact.is_empty() {
        return exact;
    }
    let fold = folded(wanted);
    places(&|name| folded(name) == fold)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exact_spelling_comes_first() {
        let present = ["Case ID", "state", "State", "STRASSE"];
        let found =
            ["case_id", "State", "STATE", "straße", "time"].map(|name| find(name, present.into_iter()));
        assert_eq!(found, [vec![0], vec![2], vec![1, 2], vec![3], vec![]]);
    }
}
