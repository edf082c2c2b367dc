//! A job's age in the queue outlives the leader.

use hpcq_types::Seconds;
use serde_json::json;

use super::world::World;
use crate::clock;

#[test]
fn a_job_that_is_released_while_no_leader_watches_ages_from_then_under_every_later_one() {
    for mut spec in [json!({"hold": true}), json!({"begin": "now+2400h"}), json!({"dependency": "afterok:absent"})] {
        let mut world = World::new();
        let mut state = world.elect_leader();
        // No node can hold it.
        (spec["script"], spec["cpusPerTask"]) = ("true".into(), 2.into());
        world.submit("late", spec);
        world.settle(&mut state);
        // Such a job is judged after a pause, in case its node is about to be seen.
        world.now = world.now + Seconds(2);
        world.settle(&mut state);
        world.now = world.now + Seconds(30 * 86_400);
        let (spec, released) = (&mut world.jobs.get_mut("late").unwrap().spec, world.now);
        (spec.hold, spec.begin, spec.dependency) = (None, None, None);

        for (days, age) in [(0, 0), (1, 142)] {
            world.now = released + Seconds(days * 86_400);
            let state = world.elect_leader();

            assert_eq!(state.context.planner.plan().waiting[0].priority.age, age);
            assert_eq!(world.jobs["late"].status.as_ref().unwrap().eligible_time, Some(clock::time(released)));
        }
    }
}
