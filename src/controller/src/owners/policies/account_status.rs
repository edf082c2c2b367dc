//! An account's statement, as its status and the queue API show it.

use hpcq_api::status::{AccountStatus, BudgetPeriod, CapStatus, MonthUsage, UserUsage};
use hpcq_sched::{Snapshot, Standing, Statement};
use hpcq_types::{Charge, Instant, Name};

use crate::job::core_hours;

/// `shows_user` says whose own figures the reader may see.
pub fn account_status(
    statement: &Statement,
    snapshot: &Snapshot,
    account: &Name,
    shows_user: impl Fn(&str) -> bool,
) -> AccountStatus {
    let (Statement { balance, present, adjusted, earlier, caps }, usage) = (statement, snapshot.usage.get(account));
    let months = usage.into_iter().flat_map(|usage| &usage.months);
    let users = usage.into_iter().flat_map(|usage| &usage.users).filter(|(user, _)| shows_user(user));
    let renews = snapshot.accounts.get(account).and_then(|account| account.budget?.renew).is_some();
    let adjusted_size = core_hours(Charge(adjusted.cores.unsigned_abs()));
    AccountStatus {
        consumed_core_hours: core_hours(balance.consumed),
        committed_core_hours: core_hours(balance.committed),
        remaining_core_hours: balance.remaining.map(core_hours),
        consumed_gpu_hours: core_hours(present.consumed.gpus),
        committed_gpu_hours: core_hours(present.committed.gpus),
        remaining_gpu_hours: present.remaining().gpus.map(core_hours),
        adjusted_core_hours: if adjusted.cores < 0 { 0.0 - adjusted_size } else { adjusted_size },
        period: renews.then(|| period(present)),
        earlier_periods: earlier.iter().map(period).collect(),
        caps: caps.iter().filter(|(user, _)| shows_user(user)).map(|(user, standing)| cap(user, standing)).collect(),
        month_quota_core_hours: balance.month_quota.map(core_hours),
        month_consumed_core_hours: core_hours(balance.month_consumed),
        usage_by_month: months
            .map(|(month, charge)| MonthUsage { month: month.clone(), core_hours: core_hours(*charge) })
            .collect(),
        usage_by_user: users
            .map(|(user, usage)| UserUsage { namespace: user.to_string(), core_hours: core_hours(usage.consumed) })
            .collect(),
        warnings: Vec::new(),
    }
}

fn period(Standing { period, total, consumed, .. }: &Standing) -> BudgetPeriod {
    BudgetPeriod {
        start: period.start.map(Instant::date),
        end: period.end.map(|midnight| Instant(midnight.0.saturating_sub(1)).date()),
        core_hours: total.cores.map(core_hours),
        gpu_hours: total.gpus.map(core_hours),
        consumed_core_hours: core_hours(consumed.cores),
        consumed_gpu_hours: core_hours(consumed.gpus),
    }
}

fn cap(user: &Name, standing: &Standing) -> CapStatus {
    CapStatus {
        namespace: user.to_string(),
        consumed_core_hours: core_hours(standing.consumed.cores),
        consumed_gpu_hours: core_hours(standing.consumed.gpus),
        remaining_core_hours: standing.remaining().cores.map(core_hours),
        remaining_gpu_hours: standing.remaining().gpus.map(core_hours),
    }
}
