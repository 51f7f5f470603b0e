//! Tokens used in the last day, kept by the hour among the reply budgets.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Sql, remaining};
use super::{HOUR, Hub, Result, budgets, now};

#[derive(Clone)]
pub struct TokenBudget {
    pub name: String,
    pub per_day: u32,
}

impl Hub {
    /// The first of `budgets` that is spent, and how long until some of it is free again.
    pub async fn spent_tokens(&self, budgets: Vec<TokenBudget>) -> Result<Option<(TokenBudget, Duration)>> {
        let sql = "SELECT min(expires_at) FROM budget_charges WHERE budget = ? AND expires_at > ?
                   HAVING sum(amount) >= ?";
        let find = move |db: &Connection| {
            for budget in budgets {
                if let Some(until) = db.value(sql, params![budget.name, now(), budget.per_day])? {
                    return Ok(Some((budget, remaining(until))));
                }
            }
            Ok(None)
        };
        self.db.look_up(find).await
    }
}

pub(super) fn charge(db: &Connection, charged: &[TokenBudget], tokens: u32) -> rusqlite::Result<()> {
    let expires_at = (now() / HOUR + 24) * HOUR;
    charged.iter().try_for_each(|budget| budgets::add(db, &budget.name, expires_at, tokens))
}
