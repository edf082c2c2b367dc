//! Keeps the sums of each day equal to the entries. Whoever adds or removes an entry changes them in the same transaction.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::AnyConnection;

use super::run::{DAY, Run, Sums};
use crate::database::sql::{Value, insert, sql};
use crate::error::Result;

/// Blocks of so many days are summed too, so that a year's report reads few rows.
pub const BLOCK_DAYS: i64 = 16;

/// By days, first day, association and CPUs.
#[derive(Default)]
pub struct Changes(BTreeMap<[i64; 4], Sums>);

impl Changes {
    pub fn add(&mut self, run: Run) {
        self.change(run, |sums| sums);
    }

    pub fn remove(&mut self, run: Run) {
        self.change(run, Sums::negated);
    }

    fn change(&mut self, run: Run, sign: fn(Sums) -> Sums) {
        for days in [1, BLOCK_DAYS] {
            let length = days * DAY;
            for period in run.start.div_euclid(length)..=run.end.div_euclid(length) {
                if let Some(sums) = run.within(period * length, (period + 1) * length) {
                    self.0.entry([days, period * days, run.association, run.cpus]).or_default().add(sign(sums));
                }
            }
        }
    }

    pub async fn store(self, connection: &mut AnyConnection) -> Result<()> {
        let lowered = self.0.iter().filter(|(_, sums)| sums.0.iter().any(|sum| *sum < 0));
        let lowered = Vec::from_iter(lowered.map(|(key, _)| *key));
        let rows =
            self.0.into_iter().map(|(key, sums)| key.into_iter().chain(sums.0).map(Value::from).collect()).collect();
        // An overflow would be an error in PostgreSQL, and so hold up the batch.
        let add = |name| {
            let (old, new, most) = (format!("rollups.{name}"), format!("excluded.{name}"), i64::MAX);
            format!(
                "{name} = CASE WHEN {new} <= 0 THEN {old} + {new} WHEN {old} > {most} - {new} THEN {most} ELSE {old} + {new} END"
            )
        };
        let (key, sums) = ("days, first_day, association, cpus", Sums::COLUMNS);
        let conflict = format!("ON CONFLICT ({key}) DO UPDATE SET {}", sums.into_iter().map(add).join(", "));
        insert(connection, &format!("rollups ({key}, {})", sums.join(", ")), rows, &conflict).await?;
        for key in lowered {
            let empty = "DELETE FROM rollups WHERE days = ? AND first_day = ? AND association = ? AND cpus = ?
                AND attempts = 0 AND charge = 0";
            sql(empty).bind_all(key.map(Value::from)).run(connection).await?;
        }
        Ok(())
    }
}
