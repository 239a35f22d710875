//! Puts tables and plots into the manual.

use plotters::prelude::*;
use webccl_tests::process::repository;

const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

pub fn size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} B"),
    }
}

pub fn time(microseconds: f64) -> String {
    let (value, unit) = match microseconds {
        ..1e3 => (microseconds, "µs"),
        ..1e6 => (microseconds / 1e3, "ms"),
        _ => (microseconds / 1e6, "s"),
    };
    format!("{value:.*} {unit}", if value < 10.0 { 2 } else { usize::from(value < 100.0) })
}

/// The first `labels` columns are text, and the others figures.
pub fn table(labels: usize, head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rules: Vec<_> = (0..head.len()).map(|column| if column < labels { "---" } else { "--:" }).collect();
    let rows = rows.into_iter().map(|row| format!("| {} |\n", row.join(" | ")));
    format!("| {} |\n|{}|\n{}", head.join(" | "), rules.join("|"), rows.collect::<String>())
}

/// Draws bandwidth by size, and returns the line that shows it.
pub fn plot(name: &str, title: &str, sizes: &[usize], lines: &[(&str, &[f64])]) -> String {
    let points = |times: &[f64]| -> Vec<_> {
        sizes
            .iter()
            .zip(times)
            .map(|(&bytes, time)| ((bytes as f64).log2(), bytes as f64 / time / 1e3))
            .collect()
    };
    let top = lines.iter().flat_map(|(_, times)| points(times)).map(|(_, speed)| speed).fold(0.0, f64::max);
    let path = repository().join(format!("docs/plots/{name}.svg"));
    let area = SVGBackend::new(&path, (640, 320)).into_drawing_area();
    area.fill(&WHITE).unwrap();
    let mut chart = ChartBuilder::on(&area);
    chart.caption(title, ("sans-serif", 18)).margin(16).x_label_area_size(24).y_label_area_size(44);
    let mut chart = chart.build_cartesian_2d(4.0..28.0, 0.0..1.1 * top).unwrap();
    let label = |power: &f64| size(1 << *power as u32);
    chart
        .configure_mesh()
        .x_labels(6)
        .x_label_formatter(&label)
        .y_labels(6)
        .max_light_lines(0)
        .y_desc("GB/s")
        .draw()
        .unwrap();
    for (&(name, times), colour) in lines.iter().zip(COLOURS) {
        let style = colour.filled().stroke_width(2);
        let series = chart.draw_series(LineSeries::new(points(times), style).point_size(3)).unwrap();
        series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .draw()
        .unwrap();
    format!("\n![{title}](plots/{name}.svg)\n")
}

/// Draws time by ranks: for each size, a line of predictions and dots for the simulator's runs.
pub fn plot_scaling(groups: &[usize], lines: Vec<(&str, Vec<f64>, Vec<f64>)>) -> String {
    let (title, path) =
        ("Simulated: all-reduce on 10 Gbit links", repository().join("docs/plots/scaling.svg"));
    let area = SVGBackend::new(&path, (640, 360)).into_drawing_area();
    area.fill(&WHITE).unwrap();
    let mut chart = ChartBuilder::on(&area);
    chart.caption(title, ("sans-serif", 18)).margin(16).x_label_area_size(36).y_label_area_size(60);
    let mut chart = chart.build_cartesian_2d(1.5..12.5, (3e1..3e6).log_scale()).unwrap();
    let (across, up) = (|power: &f64| power.exp2().to_string(), |value: &f64| time(*value));
    let mut mesh = chart.configure_mesh();
    mesh.x_labels(6).x_label_formatter(&across).y_label_formatter(&up).max_light_lines(0);
    mesh.x_desc("Ranks. Lines are the model, and dots the real executor in the simulator").draw().unwrap();
    let points = |times: Vec<f64>| groups.iter().map(|&ranks| (ranks as f64).log2()).zip(times);
    for ((name, predicted, simulated), colour) in lines.into_iter().zip(COLOURS) {
        let style = colour.filled().stroke_width(2);
        chart.draw_series(points(simulated).map(|point| Circle::new(point, 4, style))).unwrap();
        let series = chart.draw_series(LineSeries::new(points(predicted), style)).unwrap();
        series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).draw().unwrap();
    format!("\n![{title}](plots/scaling.svg)\n")
}

/// Replaces what stands between a part's two markers in docs/performance.md.
pub fn publish(part: &str, text: &str) {
    println!("{part}:\n\n{text}");
    let path = repository().join("docs/performance.md");
    let (page, marker) = (std::fs::read_to_string(&path).unwrap(), format!("<!-- {part} -->\n"));
    let [before, _, after] = page.split(&marker).collect::<Vec<_>>()[..] else {
        panic!("the page needs {marker} twice")
    };
    std::fs::write(path, format!("{before}{marker}{text}{marker}{after}")).unwrap();
}
