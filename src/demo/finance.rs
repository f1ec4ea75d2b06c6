//! The demo's invoices, budgets and saved view.
//!
//! The invoices are its own traffic as the providers would export it, with three made-up differences: a nightly job that
//! sends no spans, a discount on one model, and a fee.

use std::collections::BTreeMap;
use std::fmt::Write;

use spanledger_evals::{Budget, Evals};
use spanledger_finance::Finance;
use spanledger_ledger::Ledger;
use spanledger_model::{Project, RawSpan, Timestamp, Value};
use spanledger_query::Reader;
use spanledger_query::dashboards::{SavedView, save_view};

const DISCOUNTED_MODEL: &str = "claude-sonnet-4-5";
const DISCOUNT: f64 = 0.15;
const CONTAINER_FEE_USD: f64 = 0.05;
const NIGHTLY_JOB: (&str, Counts) =
    ("gpt-5-mini", Counts { requests: 40, input: 260_000, read: 0, written: 0, output: 31_000 });

#[derive(Clone, Copy, Default)]
struct Counts {
    requests: i64,
    input: i64,
    read: i64,
    written: i64,
    output: i64,
}

/// By the day's number and the model.
type Days = BTreeMap<(u16, String), Counts>;

/// Each file with its name.
pub fn exports<'a>(
    spans: impl Iterator<Item = &'a RawSpan> + Clone,
) -> anyhow::Result<Vec<(&'static str, String)>> {
    let (anthropic, openai) = (days_of(spans.clone(), "anthropic"), days_of(spans, "openai"));
    Ok(vec![
        ("anthropic-usage.csv", anthropic_usage(&anthropic)?),
        ("anthropic-cost.csv", anthropic_cost(&anthropic)?),
        ("openai-usage.csv", openai_usage(&openai)?),
    ])
}

fn days_of<'a>(spans: impl Iterator<Item = &'a RawSpan>, provider: &str) -> Days {
    let mut days = Days::new();
    for span in spans {
        let value = |key: &str| span.attributes.iter().find(|(name, _)| name == key).map(|(_, value)| value);
        let count = |key: &str| {
            if let Some(Value::Int(count)) = value(&format!("gen_ai.usage.{key}")) { *count } else { 0 }
        };
        if let (Some(Value::String(own)), Some(Value::String(model))) =
            (value("gen_ai.provider.name"), value("gen_ai.request.model"))
            && own == provider
            && count("input_tokens") > 0
        {
            let day = days.entry((span.start.day(), model.clone())).or_default();
            day.requests += 1;
            day.input += count("input_tokens");
            day.read += count("cache_read.input_tokens");
            day.written += count("cache_creation.input_tokens");
            day.output += count("output_tokens");
        }
    }
    days
}

fn date(day: u16) -> String {
    Timestamp::start_of_day(day).to_jiff().strftime("%Y-%m-%d").to_string()
}

fn anthropic_usage(days: &Days) -> anyhow::Result<String> {
    let mut file = String::from(
        "usage_date_utc,model_version,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,usage_input_tokens_cache_read,usage_output_tokens\n",
    );
    for ((day, model), Counts { input, read, written, output, .. }) in days {
        writeln!(file, "{},{model},{},{written},{read},{output}", date(*day), input - read - written)?;
    }
    Ok(file)
}

fn anthropic_cost(days: &Days) -> anyhow::Result<String> {
    let list = Ledger::new(Default::default(), None)?;
    let mut file = String::from("usage_date_utc,model,token_type,cost_usd,cost_type\n");
    for ((day, model), counts) in days {
        let Some(rates) =
            list.quote(None, model, Timestamp::start_of_day(*day), &Default::default(), 1).rates
        else {
            continue;
        };
        let share = if model == DISCOUNTED_MODEL { 1.0 - DISCOUNT } else { 1.0 };
        for (kind, tokens, rate) in [
            ("input_no_cache", counts.input - counts.read - counts.written, rates.input),
            ("input_cache_read", counts.read, rates.cache_read),
            ("input_cache_write_5m", counts.written, rates.cache_write),
            ("output", counts.output, rates.output),
        ] {
            writeln!(file, "{},{model},{kind},{:.2},token", date(*day), tokens as f64 * rate * share)?;
        }
        if model == DISCOUNTED_MODEL {
            writeln!(file, "{},--,--,{CONTAINER_FEE_USD},code_execution", date(*day))?;
        }
    }
    Ok(file)
}

fn openai_usage(days: &Days) -> anyhow::Result<String> {
    let mut file = String::from(
        "start_time,end_time,model,batch,num_model_requests,input_tokens,input_cached_tokens,output_tokens\n",
    );
    let traced = days.iter().map(|((day, model), counts)| (*day, model.as_str(), false, *counts));
    let nights: std::collections::BTreeSet<u16> = days.keys().map(|(day, _)| *day).collect();
    let nightly = nights.into_iter().map(|day| (day, NIGHTLY_JOB.0, true, NIGHTLY_JOB.1));
    for (day, model, is_batch, Counts { requests, input, read, output, .. }) in traced.chain(nightly) {
        let start = i64::from(day) * 86_400;
        writeln!(file, "{start},{},{model},{is_batch},{requests},{input},{read},{output}", start + 86_400)?;
    }
    Ok(file)
}

/// Can be repeated.
pub async fn load(
    (reader, finance, evals): (&Reader, &Finance, &Evals),
    project: &Project,
    exports: Vec<(&str, String)>,
) -> anyhow::Result<()> {
    for (name, file) in exports {
        finance.add_invoice(project, Some(name), file.into_bytes()).await?;
    }
    // They notify nobody, since the server's webhooks may be real ones.
    let quiet = |name: &str, amount_usd| Budget {
        name: name.into(),
        amount_usd,
        thresholds: Vec::new(),
        ..Budget::default()
    };
    evals.put_budget(project, quiet("All apps", 60.0)).await?;
    evals
        .put_budget(project, Budget { for_each: Some("attr.customer".into()), ..quiet("Each customer", 8.0) })
        .await?;
    let view = SavedView {
        title: "Cost by customer by month by model".into(),
        group_by: "attr.customer,month,model".into(),
        q: Default::default(),
        tz: Default::default(),
    };
    save_view(reader, project, "Customers", view).await?;
    Ok(())
}
