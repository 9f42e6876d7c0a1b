//! Changes to a running detector's model, each with a way back.

use ettflow_ett::Transducer;
use ettflow_store::{latest::checkpoint as stored, open};
use ettflow_values::time::iso;
use serde_json::json;

use super::{alerting::name_of, learning::Learning, outputs::Outputs, watcher::Watcher};
use crate::{
    Error, Later, Result,
    detector::{Detector, Mode},
    spec::{Json, object},
};

/// So many of the latest rulings can be undone.
const MOST_RULINGS: usize = 100;

/// A model that learns while the detector's own keeps watch.
pub struct Apprentice {
    pub transducer: Transducer,
    pub learning: Learning,
    span: i64,
}

impl Apprentice {
    pub fn restore(stored: stored::Apprentice, detector: &Detector) -> Result<Self> {
        let transducer = detector.transducer_of(open::detector(&stored.detector)?.transducer)?;
        Ok(Self {
            transducer,
            learning: Learning::new(Some(stored.span), &detector.transducer, stored.learning),
            span: stored.span,
        })
    }

    pub fn save(&self, detector: &Detector) -> Later<stored::Apprentice> {
        let (file, span, learning) =
            (detector.file_of(self.transducer.clone()), self.span, self.learning.store());
        Box::new(move || Ok(stored::Apprentice { detector: file()?, span, learning }))
    }
}

fn apply(ruled: &stored::Ruled, detector: &mut Detector) -> Result<()> {
    let finding = serde_json::from_str(&ruled.finding).map_err(Error::corrupted)?;
    match ruled.is_accepted {
        true => detector.accept(&finding, ruled.is_for_key),
        false => detector.reject(&finding),
    }
}

impl Watcher {
    /// Accepts or rejects one of its alerts.
    pub fn rule(
        &mut self,
        alert: &Json,
        is_accepted: bool,
        is_for_key: bool,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let mut finding = object(&alert["data"], "a finding")?.clone();
        finding.remove("path");
        finding.extend(
            [("kind", "output"), ("key", "key")].map(|(name, own)| (name.into(), alert[own].clone())),
        );
        let text = |name: &str| alert[name].as_str().unwrap_or_default().to_owned();
        let finding = Json::from(finding).to_string();
        let ruled =
            stored::Ruled { alert: text("id"), message: text("message"), finding, is_accepted, is_for_key };
        let unruled = self.rulings.all.is_empty().then(|| self.model()).transpose()?;
        apply(&ruled, &mut self.detector)?;
        self.rulings.unruled = unruled.unwrap_or_else(|| std::mem::take(&mut self.rulings.unruled));
        self.rulings.all.push(ruled);
        if self.rulings.all.len() > MOST_RULINGS {
            let oldest = [self.rulings.all.remove(0)];
            let settled = self.ruled_by(&oldest)?;
            self.rulings.unruled = self.detector.file_of(settled)()?;
        }
        if is_accepted {
            let (key, output, symbol) =
                (alert["key"].as_str(), text("output"), alert["data"]["symbol"].as_str());
            self.alerting.alarms.review("accepted as normal", outputs, |alarm| {
                let is_own = alarm.key.as_deref() == key;
                let Some(stop) = &mut alarm.stop else {
                    return is_own && alarm.output == output && alarm.changes.is_empty();
                };
                if output == "stalled" && (is_own || !is_for_key) {
                    stop.stuck_at.take_if(|stuck| is_own || Some(stuck.as_str()) == symbol);
                }
                stop.is_silent &= !(is_own && ["stalled", "silent"].contains(&&*output));
                false
            });
        }
        self.review_changes(if is_accepted { "accepted as normal" } else { "no longer muted" }, outputs);
        Ok(())
    }

    /// Takes back what was said of an alert. Later rulings stay.
    pub fn undo(&mut self, alert: &str) -> Result<()> {
        let (undone, kept): (Vec<_>, Vec<_>) =
            self.rulings.all.iter().cloned().partition(|ruled| ruled.alert == alert);
        if undone.is_empty() {
            return Err(Error::Option(format!(
                "there is nothing to undo: this alert is not among the last {MOST_RULINGS} that were accepted or rejected in the present model"
            )));
        }
        let mut transducer = self.ruled_by(&kept)?;
        transducer.succeed(&self.detector.transducer, true);
        for finding in undone.iter().filter_map(|ruled| serde_json::from_str::<Json>(&ruled.finding).ok()) {
            // Accepting it has cleared alarms of keys that may still be stopped.
            if let (Some("stalled" | "silent"), Some(symbol)) =
                (finding["kind"].as_str(), finding["symbol"].as_str())
            {
                transducer.recall_stops(symbol, |key| !self.alerting.alarms.has_stopped(key));
            }
        }
        (self.detector.transducer, self.rulings.all) = (transducer, kept);
        self.rulings.unruled.truncate(if self.rulings.all.is_empty() { 0 } else { usize::MAX });
        Ok(())
    }

    /// The model as it was before its rulings, with these instead.
    fn ruled_by(&mut self, rulings: &[stored::Ruled]) -> Result<Transducer> {
        let unruled = self.detector.transducer_of(open::detector(&self.rulings.unruled)?.transducer)?;
        let own = std::mem::replace(&mut self.detector.transducer, unruled);
        // One that leaned on an undone ruling, as a step from a symbol that only that had added, goes with it.
        rulings.iter().for_each(|ruled| _ = apply(ruled, &mut self.detector));
        Ok(std::mem::replace(&mut self.detector.transducer, own))
    }

    /// Begins to learn anew, by default for `learn_for`.
    pub fn relearn(&mut self, span: Option<i64>) -> Result<()> {
        let refusal = |why: &str| Error::Option(format!("detector {} cannot learn again: {why}", self.name));
        if self.mode() != Mode::Monitor {
            return Err(refusal(&format!("it does not monitor, but is in mode {}", self.mode().name())));
        }
        let span = span.or(self.running.learn_for.as_ref().map(|span| span.nanos)).filter(|&span| span > 0);
        let span = span.ok_or_else(|| refusal(r#"say for how long, as {"for": "1d"}"#))?;
        let blank = self.detector.blank();
        let own = std::mem::replace(&mut self.detector.transducer, blank);
        let taught = self
            .running
            .teach
            .iter()
            .try_for_each(|lesson| self.detector.teach(&lesson.sequence, &lesson.output));
        let transducer = std::mem::replace(&mut self.detector.transducer, own);
        let learning = Learning::new(Some(span), &self.detector.transducer, stored::Learning::default());
        taught.map(|()| self.apprentice = Some(Apprentice { transducer, learning, span }))
    }

    pub fn stop_relearning(&mut self) -> Result<()> {
        self.apprentice.take().map(drop).ok_or_else(|| self.not_relearning())
    }

    fn not_relearning(&self) -> Error {
        Error::Option(format!("detector {} is not learning again", self.name))
    }

    /// A model file of what has been learned again so far.
    pub fn next_model(&self) -> Result<Vec<u8>> {
        let apprentice = self.apprentice.as_ref().ok_or_else(|| self.not_relearning())?;
        self.detector.file_of(self.graduated(apprentice.transducer.clone()))()
    }

    fn graduated(&self, apprentice: Transducer) -> Transducer {
        let mut transducer = apprentice.ruled_as(&self.detector.transducer);
        transducer.merge();
        transducer.reset_tokens();
        transducer
    }

    pub(super) fn finish_relearning(&mut self, outputs: &mut Outputs) {
        let Some(apprentice) = self.apprentice.take() else { return };
        let next = self.graduated(apprentice.transducer.clone());
        if !next.watches_for_stops() && self.detector.transducer.watches_for_stops() {
            let text = format!(
                "detector {} learns on, as it has seen too little to notice a key that stops",
                self.name
            );
            outputs.warn("relearn", &self.name, text);
            let learning =
                Learning::new(Some(apprentice.span), &self.detector.transducer, stored::Learning::default());
            self.apprentice = Some(Apprentice { learning, ..apprentice });
        } else if let Err(error) = self.replace(next, "another model was learned", outputs) {
            let text = format!("detector {} keeps its old model, which cannot be saved: {error}", self.name);
            outputs.warn("relearn", &self.name, text);
        }
    }

    /// Goes back to a model that it had.
    pub fn restore(&mut self, file: &[u8], outputs: &mut Outputs) -> Result<()> {
        let stored = open::detector(file)?;
        let unlike = self.detector.reads_otherwise(&stored);
        let transducer = self.detector.transducer_of(stored.transducer)?;
        let mut lexicon = Detector::lexicon_of(&stored.states)?;
        if let Some(option) = unlike.or((self.running.mode(&transducer) != self.purpose).then_some("mode")) {
            return Err(Error::Option(format!(
                "that model has another {option}, so go back in the configuration"
            )));
        }
        self.replace(transducer, "an earlier model was brought back", outputs)?;
        // Its own templates come first, so that lines get the symbols that it knows.
        lexicon.absorb(&self.detector.lexicon);
        self.detector.lexicon.replace(&lexicon);
        (self.apprentice, self.learning.is_over) = (None, true);
        Ok(())
    }

    fn replace(&mut self, mut transducer: Transducer, why: &str, outputs: &mut Outputs) -> Result<()> {
        outputs.replace_model(&self.name, why, self.model()?);
        transducer.succeed(&self.detector.transducer, false);
        (self.detector.transducer, self.rulings) = (transducer, stored::Rulings::default());
        self.review_changes("the model was replaced", outputs);
        Ok(())
    }

    /// Clears the alarms of changes that are no longer muted, though no finding has said that they are over.
    pub(super) fn review_changes(&mut self, why: &str, outputs: &mut Outputs) {
        let muted: Vec<_> =
            self.detector.transducer.changes().iter().map(|change| name_of(&change.facts[0])).collect();
        self.alerting.alarms.review(why, outputs, |alarm| {
            let stood = !alarm.changes.is_empty();
            alarm.changes.retain(|change| muted.contains(change));
            stood && alarm.changes.is_empty()
        });
    }

    /// For the status.
    pub(super) fn revisions(&self) -> (Json, Json) {
        let ruled = |stored::Ruled { alert, message, is_accepted, is_for_key, .. }: &stored::Ruled| {
            let (ruling, whom) =
                (if *is_accepted { "accepted" } else { "rejected" }, if *is_for_key { "key" } else { "all" });
            json!({"alert": alert, "ruling": ruling, "for": whom, "message": message})
        };
        let relearning = self.apprentice.as_ref().map(|it| json!({"until": it.learning.until().map(iso)}));
        (self.rulings.all.iter().map(ruled).collect(), relearning.into())
    }
}
