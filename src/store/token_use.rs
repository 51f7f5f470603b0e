//! Tracks the model tokens used in the last day. They are stored by the hour, in the table of the reply budgets.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, params};

use super::sql::remaining;
use super::{HOUR, Hub, Result, budgets, now};

#[derive(Clone)]
pub struct TokenBudget {
    pub name: String,
    pub per_day: u32,
}

/// The tokens reserved by runs in progress, keyed by budget name.
pub(super) type Reserved = Arc<Mutex<HashMap<String, u64>>>;

/// Tokens reserved for one run. Dropping this releases them.
pub(crate) struct Reservation {
    reserved: Reserved,
    budgets: Vec<String>,
    tokens: u64,
}

pub(crate) enum NoTokens {
    /// This budget is spent. Holds the time until part of it is free again.
    Spent(TokenBudget, Duration),
    /// Runs in progress have reserved all the tokens that are left.
    Reserved,
}

impl Hub {
    /// Returns the first of `budgets` that is spent, and the time until part of it is free again.
    pub async fn spent_tokens(&self, budgets: Vec<TokenBudget>) -> Result<Option<(TokenBudget, Duration)>> {
        Ok(match self.reserve_tokens(&budgets, 0).await? {
            Err(NoTokens::Spent(budget, delay)) => Some((budget, delay)),
            _ => None,
        })
    }

    /// Reserves `tokens` in each budget, or as many as the tightest budget has left.
    pub(crate) async fn reserve_tokens(
        &self,
        budgets: &[TokenBudget],
        mut tokens: u64,
    ) -> Result<std::result::Result<Reservation, NoTokens>> {
        let sql = "SELECT total(amount), min(expires_at) FROM budget_charges WHERE budget = ? AND expires_at > ?";
        let reserve = |db: &Connection| {
            // A run is charged before it releases its reservation, so under this lock its tokens show in at least one
            // of the two.
            let mut reserved = self.reserved.lock();
            for budget in budgets {
                let (used, until): (f64, Option<i64>) =
                    db.prepare_cached(sql)?.query_row(params![budget.name, now()], |row| row.try_into())?;
                let left = u64::from(budget.per_day).saturating_sub(used as u64);
                if left == 0 {
                    return Ok(Err(NoTokens::Spent(budget.clone(), remaining(until.unwrap_or_else(|| now() + HOUR)))));
                }
                tokens = tokens.min(left.saturating_sub(reserved.get(&budget.name).copied().unwrap_or(0)));
            }
            if tokens == 0 && !budgets.is_empty() {
                return Ok(Err(NoTokens::Reserved));
            }
            let budgets: Vec<_> = budgets.iter().map(|budget| budget.name.clone()).collect();
            budgets.iter().for_each(|name| *reserved.entry(name.clone()).or_default() += tokens);
            Ok(Ok(Reservation { reserved: self.reserved.clone(), budgets, tokens }))
        };
        self.db.look_up(reserve).await
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut reserved = self.reserved.lock();
        self.budgets.iter().for_each(|name| *reserved.entry(name.clone()).or_default() -= self.tokens);
        reserved.retain(|_, tokens| *tokens > 0);
    }
}

pub(super) fn charge(db: &Connection, charged: &[TokenBudget], tokens: u32) -> rusqlite::Result<()> {
    let expires_at = (now() / HOUR + 24) * HOUR;
    charged.iter().try_for_each(|budget| budgets::add(db, &budget.name, expires_at, tokens))
}
