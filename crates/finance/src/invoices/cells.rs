//! Numbers and times as a provider writes them, or as a spreadsheet saves them again. What is ambiguous is refused.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use spanledger_model::Timestamp;

use super::records::{Record, Records, TIME_FIELDS};
use crate::{QueryError, Result, invalid};

const NAMED_MONTHS: [&str; 6] = ["%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"];
const TIMES_OF_DAY: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
/// A spreadsheet counts days from the end of 1899.
const SPREADSHEET_DAY_OF_1970: f64 = 25_569.0;
/// 2015 to 2099
const PLAUSIBLE_SECONDS: std::ops::Range<f64> = 1.42e9..4.1e9;
const MAX_COUNT: f64 = 1e15;

/// What the whole file shows of how it writes numbers and dates.
pub(super) struct Notation {
    decimal_mark: Option<char>,
    is_day_first: Option<bool>,
}

impl Notation {
    pub fn of(records: &Records) -> Self {
        let mut values = records.all.iter().flat_map(Record::values);
        let mut dates = records.all.iter().map(|record| record.text(&TIME_FIELDS));
        let usual_mark = matches!(records.delimiter, None | Some(b',')).then_some('.');
        let order = |text: &str| match date_parts(text.split(' ').next()?)? {
            [(32..), ..] => None,
            [(13..), ..] => Some(true),
            [_, (13..), _] => Some(false),
            _ => None,
        };
        Self {
            decimal_mark: values.find_map(proven_decimal_mark).or(usual_mark),
            is_day_first: dates.find_map(order),
        }
    }

    /// `None` for an empty cell.
    pub fn amount(&self, record: &Record, names: &[&str]) -> Result<Option<f64>> {
        let Some((name, text)) = record.field(names) else { return Ok(None) };
        let number = read_number(text, self.decimal_mark).filter(|number| number.abs() < MAX_COUNT);
        number
            .map(Some)
            .ok_or_else(|| refusal(record, name, text, "Write it as a plain number, such as 1234.56"))
    }

    pub fn count(&self, record: &Record, names: &[&str]) -> Result<Option<u64>> {
        let Some((name, text)) = record.field(names) else { return Ok(None) };
        if has_lost_digits(text) {
            return Err(refusal(
                record,
                name,
                text,
                "A spreadsheet has rounded it. Upload the provider's own file",
            ));
        }
        // A count has no fraction, so a mark before three digits groups them, unless the file shows otherwise.
        let mark = self.decimal_mark.or(Some(if text.contains(',') { '.' } else { ',' }));
        let count =
            read_number(text, mark).filter(|count| count.fract() == 0.0 && (0.0..MAX_COUNT).contains(count));
        count
            .map(|count| Some(count as u64))
            .ok_or_else(|| refusal(record, name, text, "Write it as a whole number, such as 1234"))
    }

    /// From the first of the fields that can be read.
    pub fn time(&self, record: &Record, names: &[&str]) -> Result<Option<Timestamp>> {
        let mut fields = names.iter().filter_map(|name| record.field(&[name]));
        let Some((name, text)) = fields.clone().next() else { return Ok(None) };
        let time = fields.find_map(|(_, text)| self.read_time(text));
        let advice = "Write dates as 2026-03-31, so that the day and the month cannot be mistaken";
        time.map(Some).ok_or_else(|| refusal(record, name, text, advice))
    }

    fn read_time(&self, text: &str) -> Option<Timestamp> {
        let as_instant =
            |local: DateTime| Offset::UTC.to_timestamp(local).ok().map(|time| time.as_second() as f64);
        let of_number = || {
            let number =
                read_number(text, self.decimal_mark.or(Some(','))).filter(|_| !has_lost_digits(text))?;
            [number, number / 1e3, (number - SPREADSHEET_DAY_OF_1970) * 86_400.0]
                .into_iter()
                .find(|seconds| PLAUSIBLE_SECONDS.contains(seconds))
        };
        let text = text.trim_end_matches(" UTC");
        let seconds = (text.parse::<jiff::Timestamp>().ok().map(|time| time.as_second() as f64))
            .or_else(|| as_instant(text.parse().ok()?))
            .or_else(of_number)
            .or_else(|| as_instant(self.read_local_time(text)?))?;
        PLAUSIBLE_SECONDS.contains(&seconds).then(|| Timestamp(seconds.round() as i64 * 1_000_000_000))
    }

    fn read_local_time(&self, text: &str) -> Option<DateTime> {
        let date_end = text.find(':').and_then(|colon| text[..colon].rfind(' ')).unwrap_or(text.len());
        let (date, time) = (text[..date_end].trim_end_matches(','), text[date_end..].trim());
        let time = match time {
            "" => Time::midnight(),
            time => TIMES_OF_DAY.iter().find_map(|pattern| Time::strptime(pattern, time).ok())?,
        };
        let (year, month, day) = match date_parts(date) {
            Some([year @ (32..), month, day]) => (year, month, day),
            Some([first, second, year]) => {
                match self.is_day_first.or((first == second || date.contains('.')).then_some(true))? {
                    true => (year, second, first),
                    false => (year, first, second),
                }
            }
            None => {
                let dates = NAMED_MONTHS.iter().filter_map(|pattern| Date::strptime(pattern, date).ok());
                return dates.filter(|date| date.year() > 2000).map(|date| date.to_datetime(time)).next();
            }
        };
        let year = if year < 100 { year + 2000 } else { year };
        Some(Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()?.to_datetime(time))
    }
}

fn refusal(record: &Record, name: &str, text: &str, advice: &str) -> QueryError {
    invalid(format!(
        "In {}, `{name}` is `{}`. {advice}.",
        record.place,
        &text[..text.floor_char_boundary(60)]
    ))
}

fn date_parts(text: &str) -> Option<[i16; 3]> {
    let parts: Option<Vec<i16>> = text.split(['/', '.', '-']).map(|part| part.parse().ok()).collect();
    parts?.try_into().ok()
}

/// `1.23E+09` stands for more digits than it has.
fn has_lost_digits(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once(['e', 'E']) else { return false };
    exponent
        .parse()
        .is_ok_and(|exponent: usize| mantissa.chars().filter(char::is_ascii_digit).count() <= exponent)
}

/// Without a currency, spaces and apostrophes.
fn bare(text: &str) -> String {
    let text = text.replace("USD", "").replace("US$", "").replace('\u{2212}', "-");
    let text: String =
        text.chars().filter(|letter| !letter.is_whitespace() && !"$'’".contains(*letter)).collect();
    text.strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
        .map_or(text.clone(), |amount| format!("-{amount}"))
}

/// `1,234` and `1.234` prove nothing.
fn proven_decimal_mark(text: &str) -> Option<char> {
    let number = bare(text);
    let number = number.trim_start_matches('-');
    if !number.chars().all(|letter| letter.is_ascii_digit() || ".,".contains(letter)) {
        return None;
    }
    match ['.', ','].map(|mark| read_with_mark(number, mark).is_some()) {
        [true, false] => Some('.'),
        [false, true] => Some(','),
        _ => None,
    }
}

fn read_number(text: &str, decimal_mark: Option<char>) -> Option<f64> {
    let number = bare(text);
    match ['.', ','].map(|mark| read_with_mark(&number, mark)) {
        [Some(with_point), Some(with_comma)] if with_point != with_comma => {
            decimal_mark.map(|mark| if mark == '.' { with_point } else { with_comma })
        }
        [with_point, with_comma] => with_point.or(with_comma),
    }
}

fn read_with_mark(number: &str, mark: char) -> Option<f64> {
    let grouping = if mark == '.' { ',' } else { '.' };
    let (whole, fraction) = number.split_once(mark).unwrap_or((number, ""));
    if let Some((first, others)) = whole.trim_start_matches(['-', '+']).split_once(grouping) {
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && others.split(grouping).all(|group| group.len() == 3);
        if !is_grouped {
            return None;
        }
    }
    let point = if number.contains(mark) { "." } else { "" };
    format!("{}{point}{fraction}", whole.replace(grouping, ""))
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}
