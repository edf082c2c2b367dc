//! `hpcq simulate`, as an administrator runs it.

use std::fs;
use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

/// Number, submit time, run time, processors, time limit and user.
type Job = [i64; 6];

/// On 4 processors job 12 is reserved behind job 11, job 13 would delay it, and job 14 backfills.
const JOBS: [Job; 4] =
    [[11, 100, 600, 2, 1000, 1], [12, 110, 500, 4, 100, 2], [13, 120, 5, 2, 2000, 1], [14, 130, 70, 2, 900, 3]];
const SCHEDULE: &str = "job,start\n11,100\n12,700\n13,800\n14,130\n";
const EASY: &str = "--processors 4 --policy easy --schedule out.csv";

fn swf(jobs: &[Job]) -> String {
    let line = |[number, submitted, run, processors, limit, user]: &Job| {
        format!("{number} {submitted} -1 {run} -1 -1 -1 {processors} {limit} -1 1 {user} -1 -1 -1 -1 -1 -1\n")
    };
    jobs.iter().map(line).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// A working directory that holds `trace.swf`.
struct Desk(TempDir);

impl Desk {
    fn with(trace: impl AsRef<[u8]>) -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("trace.swf", trace);
        desk
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// What it printed, with single spaces, or else its error.
    fn simulate(&self, flags: &str) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hpcq"));
        command.current_dir(&self.0).args(["simulate", "--swf", "trace.swf"]).args(flags.split(' '));
        let output = command.output().unwrap();
        let words = |bytes| String::from_utf8_lossy(bytes).split_whitespace().collect::<Vec<_>>().join(" ");
        if output.status.success() { Ok(words(&output.stdout)) } else { Err(words(&output.stderr)) }
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn easy_backfill_gives_the_schedule_and_figures_worked_out_by_hand() {
    let desk = Desk::with(swf(&JOBS));

    let printed = desk.simulate(EASY).unwrap();

    assert_eq!(desk.read("out.csv"), SCHEDULE);
    let figures = ["Cut to their time limit 1", "Utilisation 62.1%", "Longest wait 11.3 min", "slowdown 19.35"];
    assert_has(&printed, &figures);
}

#[test]
fn a_trace_gives_the_same_schedule_however_it_was_saved() {
    let clean = swf(&JOBS);
    let saved: [Vec<u8>; 8] = [
        gzip(&clean),
        swf(&[JOBS[3], JOBS[1], JOBS[2], JOBS[0]]).into(),
        format!("\u{feff}; Version: 2.2\n\n{clean}; the end").replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.replace(' ', "\t ").into(),
        clean.replace(' ', ".00 ").into(),
        [b"; Universit\xe9\n", clean.as_bytes()].concat(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (position, trace) in saved.into_iter().enumerate() {
        let desk = Desk::with(trace);
        desk.simulate(EASY).unwrap();
        assert_eq!(desk.read("out.csv"), SCHEDULE, "form {position}");
    }
}

#[test]
fn jobs_that_cannot_be_replayed_are_dropped_and_counted() {
    let odd =
        [[1, 0, 0, 1, 60, 1], [2, 0, -1, 1, 60, 1], [3, 0, 9, 1, -1, 1], [4, 0, 9, -1, 60, 1], [5, 0, 9, 5, 60, 1]];
    let desk = Desk::with(swf(&odd) + &swf(&JOBS));

    let printed = desk.simulate(EASY).unwrap();

    assert_eq!(desk.read("out.csv"), SCHEDULE);
    let counts = ["2 with no run time", "1 with no time limit", "1 with no processor count", "1 with more processors"];
    assert_has(&printed, &counts);
    assert_has(&Desk::with(swf(&odd)).simulate(EASY).unwrap_err(), &["has no job to replay", "2 with no run time"]);
}

#[test]
fn a_bad_trace_is_named_with_its_line_and_leaves_an_earlier_schedule_alone() {
    let clean = swf(&JOBS);
    let packed = gzip(&clean);
    let cases: [(Vec<u8>, &str); 5] = [
        (format!("; note\n{clean}15 140 -1").into(), "line 6 has 3 fields"),
        (clean.replace(" 500 ", " 500,5 ").into(), "line 2: field 4 is \"500,5\""),
        (clean.replace(" 120 ", " 1e300 ").into(), "line 3: field 2"),
        (clean.replace(" 4 100 ", " 3.5 100 ").into(), "line 2: field 8"),
        (packed[..packed.len() - 12].into(), "cannot read the trace"),
    ];
    for (trace, message) in cases {
        let desk = Desk::with(trace);
        desk.write("out.csv", "earlier");
        assert_has(&desk.simulate(EASY).unwrap_err(), &["trace.swf", message]);
        assert_eq!(desk.read("out.csv"), "earlier");
    }
}

#[test]
fn an_output_that_cannot_be_written_or_is_the_trace_is_refused_before_the_run() {
    let desk = Desk::with(swf(&JOBS));
    desk.write("out.csv", "earlier");

    assert_has(&desk.simulate(&format!("{EASY} --report no/page.html")).unwrap_err(), &["cannot write no/page.html"]);
    assert_has(&desk.simulate("--processors 4 --schedule ./trace.swf").unwrap_err(), &["would be overwritten"]);

    assert_eq!((desk.read("out.csv"), desk.read("trace.swf")), ("earlier".into(), swf(&JOBS)));
}

#[test]
fn fair_share_orders_the_queue_by_default_and_a_settings_file_can_turn_it_off() {
    let desk = Desk::with(swf(&[
        [1, 0, 600, 1, 600, 1],
        [2, 600, 600, 1, 600, 1],
        [3, 610, 60, 1, 60, 1],
        [4, 620, 60, 1, 60, 2],
    ]));
    let run =
        |more: &str| desk.simulate(&format!("--processors 1 --schedule out.csv{more}")).map(|_| desk.read("out.csv"));

    assert_has(&run("").unwrap(), &["3,1260\n4,1200\n"]);
    desk.write("settings.yaml", "scheduling: {weights: {fairShare: 0}}");
    assert_has(&run(" --settings settings.yaml").unwrap(), &["3,1200\n4,1260\n"]);
    desk.write("settings.yaml", "scheduling: {weights: {luck: 1}}");
    assert_has(&run(" --settings settings.yaml").unwrap_err(), &["settings.yaml", "luck"]);
}

#[test]
fn the_report_is_one_page_with_plots_in_which_a_traces_text_stays_text() {
    let desk = Desk::with(swf(&JOBS).replace(" 1 3 ", " 1 <script>x</script> "));

    desk.simulate("--processors 4 --report page.html").unwrap();

    let page = desk.read("page.html");
    assert_eq!(page.matches("<svg").count(), 4);
    assert_has(&page, &["user-&lt;script&gt;", "Mean bounded slowdown"]);
    assert!(["<script", "src=", "href="].iter().all(|outside| !page.contains(outside)));
}

const SITE: &str = r#"
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: main}
spec: {default: true, maxTime: "20:00"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: long}
spec: {slurmName: long_jobs}
---
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: single}
spec: {perJob: {nodes: 1}}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: chem}
spec: {budget: {coreHours: 0.9, start: "2001-01-01", end: "2001-12-31"}}
"#;

fn desk_with_site() -> Desk {
    let desk = Desk::with(swf(&JOBS));
    desk.write("site/site.yaml", SITE);
    let nodes = "[[nodes]]\nnames = 'n[1-2]'\nsockets = 1\ncoresPerSocket = 2\nthreadsPerCore = 4\nmemory = '8G'\n";
    desk.write("site/nodes.toml", nodes);
    desk
}

#[test]
fn on_a_site_a_processor_is_a_core_and_the_sites_rules_apply() {
    let desk = desk_with_site();

    let printed = desk.simulate("--site site --partition long_jobs --policy easy --schedule out.csv").unwrap();

    assert_has(&printed, &["partition long: 2 nodes, 4 cores"]);
    assert_eq!(desk.read("out.csv"), SCHEDULE);
    assert_has(&desk.simulate("--site site").unwrap(), &["Rejected 1 for PartitionTimeLimit", "Jobs run 3"]);
    assert_has(&desk.simulate("--site site --partition long --qos single").unwrap(), &["1 for QOSMaxNodePerJobLimit"]);
    assert_has(&desk.simulate("--site site --partition long --account chem").unwrap(), &["Never started"]);
}

#[test]
fn a_sites_adjustments_and_submission_rules_apply() {
    let desk = desk_with_site();
    let object = |kind: &str, spec: &str| {
        format!("{{apiVersion: hpcq.io/v1alpha1, kind: {kind}, metadata: {{name: one}}, spec: {spec}}}")
    };
    let usage = "{account: chem, coreHours: 0.9, time: '2001-01-01T00:00:00Z', reason: past usage, author: ann}";
    desk.write("site/usage.yaml", object("Adjustment", usage));
    let printed = desk.simulate("--site site --partition long --account chem").unwrap();
    assert_has(&printed, &["Rejected 4", "Jobs run 0"]);

    let rule = r#"{set: {partition: "'long'"}, refuse: [{if: job.cpus > 2, message: too wide}]}"#;
    desk.write("site/rule.yaml", object("SubmissionRule", rule));

    let printed = desk.simulate("--site site --policy easy --schedule out.csv").unwrap();
    assert_has(&printed, &["Rejected 1 for SubmissionRule (the first: too wide (rule one))", "Jobs run 3"]);
    assert_eq!(desk.read("out.csv"), "job,start\n11,100\n13,120\n14,130\n");
}

#[test]
fn an_adjustment_with_no_time_is_dated_at_the_start_and_needs_its_account() {
    let desk = desk_with_site();
    let adjust = |account: &str| {
        let spec = format!("{{account: {account}, coreHours: 0.9, reason: past usage, author: ann}}");
        desk.write(
            "site/usage.yaml",
            format!("{{apiVersion: hpcq.io/v1alpha1, kind: Adjustment, metadata: {{name: one}}, spec: {spec}}}"),
        );
        desk.simulate("--site site --partition long --account chem")
    };

    assert_has(&adjust("chem").unwrap(), &["Rejected 4", "Jobs run 0"]);
    desk.write("site/site.yaml", SITE.replace("{budget:", "{parent: scince, budget:"));
    assert_has(
        &adjust("chme").unwrap_err(),
        &["warning: Account chem", "scince", "for the Account chme, which the site lacks"],
    );
}

#[test]
fn a_name_that_the_site_lacks_is_refused_with_those_that_it_has() {
    let desk = desk_with_site();

    assert_has(&desk.simulate("--site site --partition gpu").unwrap_err(), &["no partition gpu", "long, main"]);
    assert_has(&desk.simulate("--site site --qos debug").unwrap_err(), &["no QOS debug", "single"]);
    assert_has(&desk.simulate("--site elsewhere").unwrap_err(), &["cannot read the site", "elsewhere"]);
    assert_has(&desk.simulate("--processors 4 --qos single").unwrap_err(), &["cannot be used with"]);
}

#[test]
fn placement_is_compared_with_first_fit_on_a_site_whose_nodes_pin() {
    let desk = Desk::with("");
    let partition = "{apiVersion: hpcq.io/v1alpha1, kind: Partition, metadata: {name: all},
        spec: {default: true, defaults: {image: base}}}";
    desk.write("site/partition.yaml", partition);
    let compare = |agent: &str| {
        let group = "[[nodes]]\nnames = 'n[1-8]'\nsockets = 2\ncoresPerSocket = 8\nmemory = '64G'\ngpus = 4";
        desk.write("site/nodes.toml", format!("{group}\n{agent}"));
        let mut command = Command::new(env!("CARGO_BIN_EXE_hpcq"));
        let output = command.current_dir(&desk.0).args(["simulate", "--placement", "--site", "site"]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };

    let printed = compare("agent = { pinning = 'Agent', devicePlugin = 'Hpcq', linkedGpus = 2 }");

    assert_has(&printed, &["4 days, 90% load, seed 1", "First fit", "GPU jobs aligned", "% of "]);
    assert_has(&compare(""), &["partition all has no node with GPUs and pinning"]);
    assert_has(&compare("agent = { pinning = 'Kubelet', reservedCores = 16 }"), &["nodes[0].agent.reservedCores"]);
    assert_has(&compare("agent = { pinning = 'Kubelet', topologyPolicy = 'x' }"), &["must be none, best-effort"]);
}
