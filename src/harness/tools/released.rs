//! Public items kept for compatibility with release 0.1.0. No tool uses them, because a [`Run`] exposes the gateway.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::background::Background;
use super::{Error, is_visible, specs};
use crate::harness::Run;
use crate::ids::{MessageId, Output};
use crate::model::ToolSpec;
use crate::store::{self, Exposure, History, ToolEvent};

/// Returns the tools to offer to the model. Permissions are checked again on each call.
pub async fn offer(run: &Run<'_>, exposure: Exposure) -> Vec<ToolSpec> {
    specs(&run.into(), exposure).await
}

/// Returns whether this run's speaker could have obtained the result. The store has already checked the audience.
pub fn may_see_again(run: &Run<'_>, event: &ToolEvent) -> bool {
    is_visible(&run.into(), event)
}

#[deprecated = "a tool is given only what its run's audience may read"]
pub struct Call<'a> {
    pub run: &'a Run<'a>,
    pub exposure: Exposure,
    pub approved: bool,
    pub background: &'a Background,
    pub step: usize,
    pub input: Value,
}

#[expect(deprecated)]
impl Call<'_> {
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, Error> {
        super::call::arguments(&self.input)
    }

    pub async fn history(&self) -> store::Result<History> {
        self.run.gateway.histories.of(self.run.persona.id()).await
    }

    pub fn key(&self) -> String {
        MessageId::from(self.run.id).name(Output::ToolCall(self.step))
    }
}
