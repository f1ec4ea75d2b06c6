use serde_json::json;
use spanledger_model::Money;

use super::exports::read;
use super::lines::{Amounts, Export, ExportKind, Item, Provider, TokenKind};

const COSTS: &str = "usage_date_utc,model,workspace,token_type,cost_usd,cost_type
2026-03-02,Claude Opus 4.6,Default,output,1234.50,token
2026-03-14,Claude Opus 4.6,Default,input_cache_write_1h,0.07,token
2026-03-14,--,Default,--,2.00,web_search
";

fn export(file: &str) -> Export {
    read(file.as_bytes()).unwrap().0
}

fn total(export: &Export) -> Amounts {
    let mut total = Amounts::default();
    export.lines.iter().for_each(|(_, amounts)| total += *amounts);
    total
}

#[test]
fn a_file_that_a_spreadsheet_saved_again_reads_the_same() {
    let clean = export(COSTS);
    assert_eq!((clean.provider, clean.kind), (Provider::Anthropic, ExportKind::Cost));
    assert_eq!(total(&clean).cost, Some(Money::from_usd(1236.57)));
    let reversed = |line: &str| Vec::from_iter(line.rsplit(',')).join(",") + "\n";
    let german =
        COSTS.replace(',', ";").replace("1234.50", "1.234,50").replace("0.07", "0,07").replace("2.00", "2");
    for saved in [
        format!("\u{feff}{}", COSTS.replace('\n', "\r\n")),
        COSTS.lines().map(reversed).collect(),
        COSTS.replace("1234.50", "\"$1,234.50\"").replace("cost_usd", "Cost USD"),
        COSTS.replace("2026-03-02", "3/2/2026").replace("2026-03-14", "3/14/2026"),
        german.replace("2026-03-02", "02.03.2026").replace("2026-03-14", "14.03.2026"),
        format!("Costs of March\n\n{COSTS}Total,,,,1236.57,\n,,,,,\n"),
    ] {
        assert_eq!(export(&saved), clean, "{saved}");
    }
    let wide: Vec<u8> =
        format!("\u{feff}{}", COSTS.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&wide).unwrap().0, clean);
}

#[test]
fn what_is_ambiguous_or_damaged_is_refused_with_its_place() {
    let usage = "start_time,model,input_tokens,output_tokens\n";
    for (file, words) in [
        (COSTS.replace("2026-03-02", "3/2/2026").replace("2026-03-14", "3/4/2026"), "line 2"),
        (COSTS.replace("0.07", "#VALUE!"), "line 3"),
        (COSTS.replace("0.07", "NaN"), "line 3"),
        (COSTS.replace("1234.50", "1,234.50"), "Line 2 has more cells"),
        (COSTS.replace("cost_usd", "price"), "no column of costs"),
        (format!("{usage}1772409600,gpt-5,1.23457E+11,5"), "input_tokens"),
        ("start_time,end_time,start_time_iso,end_time_iso\n".into(), "The export is empty"),
        ("start_time,amount_value,amount_currency\n1772409600,3,eur".into(), "Only US dollars"),
        ("start_time,amount_value,line_item\n1772409600,n/a,web search".into(), "line 2"),
        ("PK\u{3}\u{4}".into(), "workbook"),
        ("{\"data\": [".into(), "not JSON"),
    ] {
        let message = read(file.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(words), "{file}: {message}");
    }
}

#[test]
fn openais_input_includes_the_cache_and_anthropics_does_not() {
    let result =
        json!({"model": "gpt-5", "input_tokens": 100, "input_cached_tokens": 60, "output_tokens": 5});
    let openai =
        json!({"data": [{"start_time": 1_772_409_600, "end_time": 1_772_496_000, "results": [result]}]});
    let usage = json!({"uncached_input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 5});
    let (from, to) = ("2026-03-02T00:00:00Z", "2026-03-03T00:00:00Z");
    let legacy = json!({"data": [{"starting_at": from, "ending_at": to, "results": [usage]}]});
    let grouped = json!({"data": [{"starting_at": from, "ending_at": to, "group": {"model": "claude-opus-4-6"}, "usage": usage}]});
    for page in [openai, legacy, grouped] {
        let tokens = total(&export(&page.to_string())).tokens.unwrap();
        assert_eq!((tokens.input(), tokens.cached(), tokens.output()), (100, 60, 5), "{page}");
    }
}

#[test]
fn openais_api_gives_dollars_and_anthropics_cents() {
    let line = json!({"amount": {"value": "1.5", "currency": "usd"}, "line_item": "batch api | gpt-4o-2024-08-06, cached input"});
    let openai = export(&json!({"data": [{"start_time": 1_772_409_600, "results": [line]}]}).to_string());
    let key = &openai.lines[0].0;
    assert_eq!((key.model.as_str(), key.tier.as_str()), ("gpt-4o-2024-08-06", "batch"));
    assert_eq!(key.item, Item::Tokens(TokenKind::CacheRead));
    let day = "2026-03-02T00:00:00Z";
    let legacy = json!({"data": [{"starting_at": day, "results": [{"amount": "150.0", "currency": "USD"}]}]});
    let grouped = json!({"data": [{"starting_at": day, "group": {}, "cost": {"amount": 150, "currency": "USD"}}], "has_more": true});
    for export in [openai, export(&legacy.to_string()), export(&grouped.to_string())] {
        assert_eq!(total(&export).cost, Some(Money::from_usd(1.5)));
    }
    assert!(read(grouped.to_string().as_bytes()).unwrap().1[0].contains("another page"));
}
