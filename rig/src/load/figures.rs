//! Medians, and ratios that are taken within a round, since a machine's speed drifts between rounds.

use std::time::Duration;

/// The named figures that were measured for one subject in one round.
pub type Round = Vec<(&'static str, f64)>;

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// Prints each subject's figures, with the ratio of the first subject's value to each of the others'.
pub fn print(title: &str, subjects: &[(&str, Vec<Round>)]) {
    println!("\n{title}");
    let Some((first_name, first)) = subjects.first() else { return };
    let series = |rounds: &[Round], figure: &str| -> Vec<f64> {
        rounds.iter().flatten().filter(|(name, _)| *name == figure).map(|(_, value)| *value).collect()
    };
    for (figure, _) in first.first().into_iter().flatten() {
        for (name, rounds) in subjects {
            let values = series(rounds, figure);
            let ratios = series(first, figure).into_iter().zip(&values).map(|(ours, theirs)| ours / theirs).collect();
            let ratio = if name == first_name { String::new() } else { format!("  ratio {}", spread(ratios)) };
            if !values.is_empty() {
                println!("  {figure:28} {name:10} {}{ratio}", spread(values));
            }
        }
    }
}

fn spread(values: Vec<f64>) -> String {
    let (least, most) = (values.iter().copied().fold(f64::MAX, f64::min), values.iter().copied().fold(0.0, f64::max));
    let middle = median(values);
    let digits = (2.0 - middle.max(0.001).log10().floor()).max(0.0) as usize;
    format!("{middle:.digits$} ({least:.digits$} to {most:.digits$})")
}
