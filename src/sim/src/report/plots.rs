//! Plots as SVG. Their text is all ours: nothing from a trace or a manifest is drawn.

use anyhow::Result;
use hpcq_types::{Instant, Seconds};
use plotters::coord::Shift;
use plotters::prelude::*;

pub const MAIN: RGBColor = RGBColor(37, 99, 165);
pub const SECOND: RGBColor = RGBColor(230, 159, 0);
const GRID: RGBColor = RGBColor(226, 229, 233);
const FONT: (&str, u32) = ("sans-serif", 16);
const SLICES: u64 = 240;

/// An amount that lasts from one time to another.
type Interval = (Instant, Instant, f64);

/// The time that a replay covers, cut into equal slices.
pub struct Timeline {
    first: Instant,
    slice: Seconds,
    slices: u64,
}

impl Timeline {
    pub fn new(first: Instant, span: Seconds) -> Self {
        let slice = span.0.div_ceil(SLICES).max(1);
        Self { first, slice: Seconds(slice), slices: span.0.div_ceil(slice).max(1) }
    }

    /// For each slice, the mean of the sum of the amounts.
    fn means(&self, intervals: impl Iterator<Item = Interval>) -> Vec<f64> {
        let (mut means, slice) = (vec![0.0; self.slices as usize], self.slice.0);
        for (from, until, amount) in intervals {
            let (from, until) = ((from - self.first).0, (until - self.first).0);
            for index in from / slice..until.div_ceil(slice).min(self.slices) {
                let overlap = until.min((index + 1) * slice).saturating_sub(from.max(index * slice));
                means[index as usize] += amount * overlap as f64 / slice as f64;
            }
        }
        means
    }

    /// The vertical axis reaches at least `top`.
    pub fn plot(&self, label: &str, top: f64, intervals: impl Iterator<Item = Interval>) -> Result<String> {
        let means = self.means(intervals);
        let (unit, seconds) = unit_for(Seconds(self.slice.0 * self.slices));
        let time = |index: usize| index as f64 * self.slice.0 as f64 / seconds;
        let top = means.iter().copied().fold(top, f64::max);
        draw(|area| {
            let mut chart = frame(area).build_cartesian_2d(0.0..time(means.len()), 0.0..top)?;
            let mut mesh = chart.configure_mesh();
            mesh.disable_x_mesh().max_light_lines(0).bold_line_style(GRID).label_style(FONT).y_labels(6);
            mesh.x_label_formatter(&tick).y_label_formatter(&tick);
            mesh.x_desc(format!("{unit} since the first job")).y_desc(label).draw()?;
            let steps =
                means.iter().enumerate().flat_map(|(index, &mean)| [(time(index), mean), (time(index + 1), mean)]);
            chart.draw_series(AreaSeries::new(steps, 0.0, MAIN.mix(0.3)).border_style(MAIN))?;
            Ok(())
        })
    }
}

/// Two waits, in [`MAIN`] and [`SECOND`], for each of some labelled classes of job.
pub fn waits(label: &str, classes: &[(String, [Seconds; 2])]) -> Result<String> {
    let longest = classes.iter().flat_map(|(_, waits)| *waits).max().unwrap_or_default().max(Seconds(1));
    let (unit, seconds) = unit_for(longest);
    let name = |middle: &f64| match classes.get(middle.round() as usize) {
        Some((name, _)) if (middle - middle.round()).abs() < 0.01 => name.clone(),
        _ => String::new(),
    };
    draw(|area| {
        let (right, top) = (classes.len() as f64 - 0.5, longest.0 as f64 / seconds * 1.05);
        let mut chart = frame(area).build_cartesian_2d(-0.5..right, 0.0..top)?;
        let mut mesh = chart.configure_mesh();
        mesh.disable_x_mesh().max_light_lines(0).bold_line_style(GRID).label_style(FONT).y_labels(6);
        mesh.x_labels(classes.len() + 1).x_label_formatter(&name).y_label_formatter(&tick);
        mesh.x_desc(label).y_desc(format!("Wait in {}", unit.to_lowercase())).draw()?;
        for (index, (_, waits)) in classes.iter().enumerate() {
            let bars = waits.iter().zip([(-0.35, MAIN), (0.35, SECOND)]).map(|(wait, (side, colour))| {
                Rectangle::new([(index as f64, 0.0), (index as f64 + side, wait.0 as f64 / seconds)], colour.filled())
            });
            chart.draw_series(bars)?;
        }
        Ok(())
    })
}

fn unit_for(span: Seconds) -> (&'static str, f64) {
    match span.0 {
        ..300 => ("Seconds", 1.0),
        300..14_400 => ("Minutes", 60.0),
        14_400..432_000 => ("Hours", 3600.0),
        _ => ("Days", 86_400.0),
    }
}

fn tick(value: &f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}

fn frame<'a, 'b>(area: &'a DrawingArea<SVGBackend<'b>, Shift>) -> ChartBuilder<'a, 'static, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.margin(12).x_label_area_size(44).y_label_area_size(60);
    builder
}

fn draw(content: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (900, 280)).into_drawing_area();
    content(&area)?;
    area.present()?;
    drop(area);
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_shared_among_the_slices_that_it_overlaps() {
        let timeline = Timeline::new(Instant(100), Seconds(10 * SLICES));

        let means = timeline.means([(Instant(105), Instant(122), 10.0), (Instant(110), Instant(120), 1.0)].into_iter());

        assert_eq!(means[..4], [5.0, 11.0, 2.0, 0.0]);
    }
}
