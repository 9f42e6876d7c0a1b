use super::{learner::Learner, masking::Masked};
use crate::limits::{LONGEST_NAME, TEMPLATES, TEMPLATES_COMPARED};

const PIECES: [&str; 40] = [
    " ", " ", " ", " ", "user", "for", "bob", "ann", "failed", "link", "=", ":", "://", ":\\", "/", ".",
    "..", "(", ")", "\"", "<*>", "7", "ab", "ms", "Jan", "_", "-", "@", "\0", "\n", "\u{a0}", "é",
    "e\u{301}", "\u{344}", "接", "。", "🙂", "\u{3000}", "\u{85}", "deadbeef",
];

struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % end
    }

    fn line(&mut self) -> String {
        let start = ["", "the job was given to one of "][self.below(2)];
        let most = [4, 4, 12, 12, 40, 400, 4000][self.below(7)];
        (0..self.below(most)).fold(start.to_owned(), |line, _| line + PIECES[self.below(PIECES.len())])
    }
}

fn symbols(learner: &mut Learner, lines: &[String]) -> Vec<String> {
    let mut masked = Masked::default();
    let symbol = |line: &String| {
        masked.read(line);
        learner.symbol(&masked).to_owned()
    };
    lines.iter().map(symbol).collect()
}

/// A word of its own for each number, which nothing masks.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'n')).chain(['z']).collect()
}

#[test]
fn any_lines_keep_their_symbols_through_batches_undoing_and_saving() {
    for seed in 0..20 {
        let mut random = Random(seed);
        let lines: Vec<_> = (0..500).map(|_| random.line()).collect();
        let mut whole = Learner::default();
        let expected = symbols(&mut whole, &lines);
        assert!(expected.iter().all(|symbol| symbol.len() <= LONGEST_NAME), "seed {seed}");
        assert_eq!(symbols(&mut whole, &lines), expected, "seed {seed}");

        let renumbered: Vec<_> = lines.iter().map(|line| line.replace('7', "0")).collect();
        assert_eq!(symbols(&mut whole, &renumbered), expected, "seed {seed}");

        let (mut learner, mut given) = (Learner::default(), Vec::new());
        for batch in lines.chunks(1 + random.below(60)) {
            let before = learner.len();
            symbols(&mut learner, &[random.line(), random.line()]);
            learner.truncate(before);
            given.extend(symbols(&mut learner, batch));
            learner = Learner::restore(learner.store()).unwrap();
        }
        assert_eq!(given, expected, "seed {seed}");
    }
}

#[test]
fn past_a_limit_a_line_is_its_own_masked_text() {
    for (start, limit) in [("", TEMPLATES), ("job ", TEMPLATES_COMPARED)] {
        let kinds = || (0..limit + 10).map(|number| format!("{start}{}", word(number)));
        let mut learner = Learner::default();
        let given = symbols(&mut learner, &Vec::from_iter(kinds().map(|kind| kind + " 12")));
        assert_eq!(given, Vec::from_iter(kinds().map(|kind| kind + " <*>")));
        assert_eq!(learner.len(), limit);
    }
}

#[test]
fn a_stored_word_outside_its_symbol_is_refused() {
    for word in [(0, 9), (1, 2), (2, 0)] {
        let template = ettflow_store::latest::Template { symbol: "é".into(), words: vec![word] };
        assert!(Learner::restore(vec![template]).is_err(), "{word:?}");
    }
}
