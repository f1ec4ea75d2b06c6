//! Token counts as a library names them, and their conversion to ours: input includes the cache, and output includes
//! reasoning.

use spanledger_model::{Modality, ModalityUsage, Usage, Value};

use super::attributes::number;
use super::{Json, snake_case};

/// Whether a count's subsets (the cache, or reasoning) are part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Inclusion {
    /// They are, unless the numbers show otherwise.
    #[default]
    Inside,
    /// They are not, unless the total shows otherwise.
    Outside,
    /// They are not, and the total may leave them out too.
    OutsideTotal,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub input: Option<u64>,
    pub cache_read: Option<u64>,
    pub cache_write: Option<u64>,
    pub short_write: Option<u64>,
    pub long_write: Option<u64>,
    pub output: Option<u64>,
    pub reasoning: Option<u64>,
    pub total: Option<u64>,
    /// Gemini's count of what its own tools read, which is input but not part of the prompt count.
    pub tool_input: Option<u64>,
    pub web_searches: Option<u64>,
    pub audio: ModalityCounts,
    pub image: ModalityCounts,
    pub video: ModalityCounts,
    pub audio_seconds: Option<f64>,
    /// LangChain and Langfuse name the service tier in the names of their counts.
    pub tier: Option<&'static str>,
    pub cache_is: Inclusion,
    pub reasoning_is: Inclusion,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ModalityCounts {
    input: Option<u64>,
    cache_read: Option<u64>,
    output: Option<u64>,
}

/// A longer recording is a bad value.
const MAX_AUDIO_SECONDS: f64 = 1e6;
const MAX_DETAIL_DEPTH: u8 = 2;
pub(crate) const TIER_WORDS: [&str; 4] = ["flex", "priority", "batch", "ultrafast"];

impl Counts {
    pub fn of_attributes<'a>(attributes: impl Iterator<Item = (&'a str, &'a Value)>) -> Self {
        let mut counts = Self::default();
        for (name, value) in attributes {
            match value.as_str().and_then(Json::container) {
                Some(details) => counts.note_object(format!("{name}."), details),
                None => counts.note(name, number(value)),
            }
        }
        counts
    }

    /// Reads an object and the objects of details within it.
    pub fn of_object(object: Json) -> Self {
        let mut counts = Self::default();
        counts.note_object(String::new(), object);
        counts
    }

    fn note_object(&mut self, prefix: String, object: Json) {
        let mut pending = vec![(prefix, object, 0)];
        while let Some((prefix, object, depth)) = pending.pop() {
            for (key, value) in object.members() {
                let name = format!("{prefix}{key}");
                if value.is_object() && depth < MAX_DETAIL_DEPTH {
                    pending.push((name + ".", value, depth + 1));
                } else if let Some(text) = value.string().filter(|text| Json::container(text).is_some()) {
                    // A serialiser that meets an object that it doesn't know writes its `repr`.
                    for (key, count) in Json::container(&text).into_iter().flat_map(Json::members) {
                        self.note(&format!("{name}.{key}"), count.number());
                    }
                } else if key.ends_with("etails") && value.is_array() {
                    self.note_modalities(&name, value);
                } else {
                    self.note(&name, value.number());
                }
            }
        }
    }

    /// Gemini lists a count for each modality.
    fn note_modalities(&mut self, name: &str, list: Json) {
        for item in list.items().map(Json::object) {
            let count = item.any(&["tokenCount", "token_count"]).and_then(Json::number);
            if let Some(modality) = item.string(&["modality"]).filter(|_| !name.starts_with("tool")) {
                self.note(&format!("{name}.{modality}"), count);
            }
        }
    }

    /// Files a count by the words in its name, which covers each library's spelling. Aliases never add up.
    pub fn note(&mut self, name: &str, number: Option<f64>) {
        let Some(number) = number else { return };
        let name = snake_case(name);
        if name == "seconds"
            || (name.ends_with("_seconds") && name.contains("audio"))
            || name == "duration_seconds"
        {
            self.audio_seconds =
                self.audio_seconds.or(Some(number).filter(|it| *it > 0.0 && *it < MAX_AUDIO_SECONDS));
            return;
        }
        let Some(count) = Self::valid(number) else { return };
        let has = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
        if count > 0 {
            self.tier = self.tier.or(TIER_WORDS.into_iter().find(|tier| has(&[tier])));
        }
        let slot =
            match name.trim_end_matches("_count").trim_end_matches("_tokens").trim_end_matches("_token") {
                "input" | "prompt" | "request" | "tokens" => &mut self.input,
                "output" | "completion" | "candidates" | "response" => &mut self.output,
                "total" => &mut self.total,
                "tool_use_prompt" | "details_tool_use_prompt" => &mut self.tool_input,
                _ if has(&["text", "cost", "iterations", "compaction"]) => return,
                _ if has(&["no", "non", "miss", "missed", "uncached", "ratio", "rate"]) => return,
                _ if has(&["audio", "image", "video"]) => {
                    let own = match (has(&["audio"]), has(&["image"])) {
                        (true, _) => &mut self.audio,
                        (_, true) => &mut self.image,
                        _ => &mut self.video,
                    };
                    match name.as_str() {
                        // A number of images is no number of tokens.
                        name if name.ends_with("_count") && !has(&["token", "tokens"]) => return,
                        _ if has(&["write", "creation"]) => return,
                        _ if has(&["cache", "cached"]) => &mut own.cache_read,
                        _ if has(&["output", "completion", "candidates", "response"]) => &mut own.output,
                        _ if has(&["input", "prompt", "request"]) => &mut own.input,
                        _ => return,
                    }
                }
                _ if has(&["1h", "12h"]) => &mut self.long_write,
                _ if has(&["5m", "30m"]) => &mut self.short_write,
                _ if has(&["cache", "cached"]) && has(&["write", "creation"]) => &mut self.cache_write,
                _ if has(&["cached"]) || (has(&["cache"]) && has(&["read", "hit"])) => &mut self.cache_read,
                _ if has(&["reasoning", "thoughts", "thinking"]) => &mut self.reasoning,
                _ if name.ends_with("web_search_requests") => &mut self.web_searches,
                _ => return,
            };
        *slot = (*slot).max(Some(count));
    }

    pub fn valid(number: f64) -> Option<u64> {
        (number.fract() == 0.0 && (0.0..=Usage::MAX_TOKENS as f64).contains(&number)).then_some(number as u64)
    }

    /// What is known first stays. A total is only comparable with the input that came with it.
    pub fn fill(&mut self, other: Self) {
        if self.input.is_none() || self.input == other.input {
            self.total = self.total.or(other.total);
        }
        self.input = self.input.or(other.input);
        self.output = self.output.or(other.output);
        self.fill_details(other);
    }

    /// A library may write zero for a detail that it did not look for.
    pub fn fill_details(&mut self, other: Self) {
        for (own, theirs) in [
            (&mut self.cache_read, other.cache_read),
            (&mut self.cache_write, other.cache_write),
            (&mut self.short_write, other.short_write),
            (&mut self.long_write, other.long_write),
            (&mut self.reasoning, other.reasoning),
            (&mut self.tool_input, other.tool_input),
            (&mut self.web_searches, other.web_searches),
            (&mut self.audio.input, other.audio.input),
            (&mut self.audio.cache_read, other.audio.cache_read),
            (&mut self.audio.output, other.audio.output),
            (&mut self.image.input, other.image.input),
            (&mut self.image.cache_read, other.image.cache_read),
            (&mut self.image.output, other.image.output),
            (&mut self.video.input, other.video.input),
            (&mut self.video.cache_read, other.video.cache_read),
            (&mut self.video.output, other.video.output),
        ] {
            *own = own.filter(|count| *count > 0).or(theirs).or(*own);
        }
        self.audio_seconds = self.audio_seconds.or(other.audio_seconds);
        self.tier = self.tier.or(other.tier);
    }

    /// Those with any tokens.
    pub fn modalities(&self) -> Vec<ModalityUsage> {
        let mut parts = Vec::new();
        for (modality, own) in
            [(Modality::Audio, self.audio), (Modality::Image, self.image), (Modality::Video, self.video)]
        {
            let [input_tokens, cache_read_tokens, output_tokens] =
                [own.input.max(own.cache_read), own.cache_read, own.output].map(Option::unwrap_or_default);
            if input_tokens + output_tokens > 0 {
                parts.push(ModalityUsage { modality, input_tokens, cache_read_tokens, output_tokens });
            }
        }
        parts
    }

    /// LangChain moves the writes out of their count once it knows their lifetimes.
    pub fn writes(&self) -> Option<u64> {
        let by_lifetime =
            self.short_write.or(self.long_write).map(|_| sum([self.short_write, self.long_write]));
        self.cache_write.max(by_lifetime)
    }

    /// `None` unless the lifetimes are known.
    pub fn long_writes(&self) -> Option<u64> {
        self.long_write.or_else(|| Some(self.writes()? - self.short_write?))
    }

    pub fn cached(&self) -> u64 {
        sum([self.cache_read, self.writes()])
    }

    /// Gemini's total includes its thinking, and libraries that know no such count pass on the total alone.
    pub fn take_gap_as_reasoning(&mut self) {
        if self.reasoning.is_none() && self.tool_input.is_none() && self.input.and(self.output).is_some() {
            self.reasoning = self.convert().1;
        }
    }

    /// Our usage, and the part of the reported total that nothing accounts for.
    pub fn convert(&self) -> (Usage, Option<u64>) {
        let (cached, reasoning) = (self.cached(), self.reasoning.unwrap_or(0));
        let tool_input = self.tool_input.unwrap_or(0);
        let reported = sum([self.input, self.output]);
        let (read, written) = (self.cache_read.unwrap_or(0), self.writes().unwrap_or(0));
        // What has to be added to the input and to the output to reach the total.
        let additions = [0, cached, read, written, tool_input]
            .into_iter()
            .flat_map(|input| [(input, 0), (input, reasoning)]);
        let by_total =
            additions.into_iter().find(|(input, output)| Some(reported + input + output) == self.total);

        let add = |count: Option<u64>, subset: u64, inclusion: Inclusion, by_total: Option<u64>| {
            let count = count?;
            let added = match (inclusion, by_total) {
                (Inclusion::OutsideTotal, _) | (Inclusion::Outside, None) => subset,
                (_, Some(added)) if count + added >= subset => added,
                _ if count < subset => subset,
                _ => 0,
            };
            Some(count + added)
        };
        let usage = Usage {
            input_tokens: add(self.input, cached, self.cache_is, by_total.map(|(input, _)| input)),
            cache_read_tokens: self.cache_read,
            cache_write_tokens: self.writes(),
            output_tokens: add(self.output, reasoning, self.reasoning_is, by_total.map(|(_, output)| output)),
            reasoning_tokens: self.reasoning,
        };
        let explained = sum([usage.input_tokens, usage.output_tokens]);
        (usage, self.total.and_then(|total| total.checked_sub(explained)).filter(|rest| *rest > 0))
    }
}

fn sum<const N: usize>(counts: [Option<u64>; N]) -> u64 {
    counts.into_iter().flatten().sum()
}
