//! Upgrades the release while jobs run. `make upgrade` starts it, on a cluster that `e2e/upgrade/run` has prepared.

mod examples;
mod recount;
mod site;

use std::collections::BTreeMap;

use hpcq_e2e::{SYSTEM, eventually, get, repository, try_run, until};
use recount::Order;
use site::{ADA, BOB, Site, Version};

const UNTIL_UPGRADED: &str = "until [ -e ~/upgraded ]; do sleep 0.2; done";

#[test]
fn an_upgrade_from_the_release_loses_no_job_id_or_core_hour() {
    let mut site = Site::default();

    let mut orders = start_work(&mut site);
    let highest_old_id = site.reserved_ids();
    let before = orders.values().filter(|order| order.name != "midway");
    let before: Vec<_> = before.map(|order| (order.name, site.history(order.id))).collect();

    upgrade();

    site.await_state(&orders["midway"], "Completed");
    let new = Order::new(ADA, "new").submit(Version::Current, "", "");
    site.await_state(&new, "Completed");
    for (name, history) in before {
        assert_eq!(site.history(orders[name].id), history, "the upgrade changed the job {name}");
    }
    orders.insert(new.name, new);
    manage_old_jobs(&mut site, &orders);
    let follow_up = finish_work(&mut site, &orders);
    orders.insert(follow_up.name, follow_up);

    for name in ["new", "follow-up"] {
        assert!(
            orders[name].id > highest_old_id,
            "{name} has the id {}, and the release had reserved it",
            orders[name].id
        );
    }
    let stored = || ADA.try_run(Version::Current, "sacct -nP -S now-1hour --name=new -o JobName,MaxRSS", "");
    let has_a_measure = |text: &String| text.lines().any(|line| line.starts_with("batch|") && line != "batch|");
    until("the new job's step in the history", stored, |stored| stored.as_ref().is_ok_and(has_a_measure)).unwrap();
    recount::check(&mut site, &orders.into_values().collect::<Vec<_>>());
    examples::check(&mut site);
}

/// With the release's `sbatch`. Returns once each job is in the state in which the upgrade is to find it.
fn start_work(site: &mut Site) -> BTreeMap<&'static str, Order> {
    println!("Starting work under the release");
    let submit = |order: Order, options: &str, script: &str| order.submit(Version::Release, options, script);
    let steps = format!("srun hostname >~/steps; {UNTIL_UPGRADED}; srun hostname >>~/steps");
    let multi_node = submit(Order { nodes: 2, gpus: 1, ..Order::new(ADA, "multi-node") }, "", &steps);
    let chain = format!("{UNTIL_UPGRADED}; sbatch --parsable -p batch -J follow-up ~/follow-up.sh >~/follow-up.id");
    Order::new(BOB, "follow-up").write_script("");
    let some_tasks = format!("[ $SLURM_ARRAY_TASK_ID -lt 3 ] || {UNTIL_UPGRADED}");
    let after_multi_node = format!("-d afterok:{}", multi_node.id);
    let orders = [
        (submit(Order::new(ADA, "completed"), "", ""), "Completed"),
        (submit(Order { end: "Failed", ..Order::new(BOB, "failed") }, "", "exit 3"), "Failed"),
        (submit(Order::new(BOB, "chain"), "", &chain), "Running"),
        (submit(Order::new(BOB, "midway"), "", "until [ -e ~/upgrading ]; do sleep 0.2; done"), "Running"),
        (submit(Order { gpus: 1, ..Order::new(ADA, "agent-pinned") }, "-p owners", UNTIL_UPGRADED), "Running"),
        (submit(Order { end: "Cancelled", ..Order::new(BOB, "cancelled") }, "", "sleep 3000"), "Running"),
        (submit(Order { attempts: 2, ..Order::new(BOB, "requeued") }, "", UNTIL_UPGRADED), "Running"),
        (submit(Order { tasks: Some(8), ..Order::new(ADA, "array") }, "-a 0-7%2", &some_tasks), "Running"),
        (submit(Order::new(ADA, "dependent"), &after_multi_node, ""), "Pending"),
        (submit(Order::new(BOB, "held"), "--hold", "echo released"), "Pending"),
        (multi_node, "Running"),
    ];
    orders.iter().for_each(|(order, state)| site.await_state(order, state));
    let orders: BTreeMap<_, _> = orders.into_iter().map(|(order, _)| (order.name, order)).collect();
    let summary = || site.status(orders["array"].id)["array"]["summary"].take();
    until("the array to be part done", summary, |summary| *summary == "3 Pending, 2 Running, 3 Completed");
    let steps = || ADA.try_run(Version::Release, "cat steps", "").unwrap_or_default();
    until("the first step of multi-node", steps, |steps| steps.lines().count() == 2);
    orders
}

/// As docs/admin/install.md says to, with the site's own values.
fn upgrade() {
    println!("Upgrading");
    let [chart, values] =
        ["charts/hpcq", "e2e/upgrade/site-values.yaml"].map(|path| repository(path).display().to_string());
    let images = || {
        let pods = get(&["pods", "-n", SYSTEM])["items"].as_array().unwrap().clone();
        pods.iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect::<Vec<_>>()
    };
    let old_image = images().remove(0);
    // So that one job ends while the controllers and agents are being replaced.
    BOB.run(Version::Release, "touch upgrading");
    let command =
        ["upgrade", "--install", "hpcq", &chart, "-n", SYSTEM, "--values", &values, "--wait", "--timeout=600s"];
    try_run("helm", &command, "").unwrap_or_else(|error| panic!("helm upgrade failed: {error}"));
    until("the release's controllers and agents to go", images, |images| !images.contains(&old_image));
}

/// With today's commands and the tokens that the users had before.
fn manage_old_jobs(site: &mut Site, orders: &BTreeMap<&str, Order>) {
    println!("Listing, cancelling, requeueing and releasing jobs of the release");
    for (user, expected) in [(ADA, ["multi-node", "dependent"]), (BOB, ["chain", "held"])] {
        let listed = eventually("squeue to answer", || user.try_run(Version::Current, "squeue --me -h -o '%i %j'", ""));
        for order in expected.map(|name| &orders[name]) {
            let line = format!("{} {}", order.id, order.name);
            assert!(listed.lines().any(|listed| listed == line), "squeue lacks {line:?}:\n{listed}");
        }
    }
    let [cancelled, requeued, held] = ["cancelled", "requeued", "held"].map(|name| orders[name].id);
    BOB.run(Version::Current, &format!("scancel {cancelled}; scontrol requeue {requeued}; scontrol release {held}"));
    let is_second = |status: &serde_json::Value| status["attempt"] == 2 && status["state"] == "Running";
    until("the requeued job's second attempt", || site.status(requeued), is_second);
}

/// Returns the job that `chain` submits, with the release's `sbatch` that its pod holds.
fn finish_work(site: &mut Site, orders: &BTreeMap<&str, Order>) -> Order {
    println!("Letting every job end");
    for user in [ADA, BOB] {
        user.run(Version::Current, "touch upgraded");
    }
    orders.values().for_each(|order| site.await_state(order, order.end));
    let id = BOB.run(Version::Current, "cat follow-up.id").trim().parse().unwrap();
    let follow_up = Order { id, ..Order::new(BOB, "follow-up") };
    site.await_state(&follow_up, "Completed");
    assert_eq!(ADA.run(Version::Current, "sort steps"), "node-2\nnode-2\nnode-3\nnode-3\n", "the steps of multi-node");
    let output = BOB.run(Version::Current, &format!("cat slurm-{}.out", orders["held"].id));
    assert!(output.contains("released\n"), "the held job's output file: {output}");
    follow_up
}
