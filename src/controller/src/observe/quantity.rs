//! Quantities as the API server stores them.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub fn thousandths(quantity: &Quantity) -> u64 {
    // Rounding first keeps 1.1 from becoming 1101.
    ((value(quantity) * 1e9).round() / 1e6).ceil() as u64
}

pub fn whole(quantity: &Quantity) -> u64 {
    value(quantity).ceil() as u64
}

fn value(Quantity(text): &Quantity) -> f64 {
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let scale = match &text[number.len()..] {
        "n" => 1e-9,
        "u" => 1e-6,
        "m" => 1e-3,
        "" => 1.0,
        suffix => {
            let power = "KMGTPE".find(&suffix[..1].to_ascii_uppercase());
            let base: f64 = if suffix.ends_with('i') { 1024.0 } else { 1000.0 };
            power.map_or(0.0, |power| base.powi(power as i32 + 1))
        }
    };
    number.parse().unwrap_or(0.0) * scale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_canonical_form_is_read() {
        let quantity = |text: &str| Quantity(text.into());
        for (text, expected) in [("2", 2000), ("1100m", 1100), ("1.1", 1100), ("100u", 1), ("1e3", 1_000_000)] {
            assert_eq!(thousandths(&quantity(text)), expected, "{text}");
        }
        for (text, expected) in [("24Ki", 24_576), ("1k", 1000), ("3Gi", 3 << 30), ("2M", 2_000_000), ("1Ei", 1 << 60)]
        {
            assert_eq!(whole(&quantity(text)), expected, "{text}");
        }
    }
}
