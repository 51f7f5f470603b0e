//! The public items of release 0.1.0 that take a [`Run`], and with it the whole gateway. No tool uses them.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::background::Background;
use super::{Error, is_visible, specs};
use crate::harness::Run;
use crate::ids::{MessageId, Output};
use crate::model::ToolSpec;
use crate::store::{self, Exposure, History, ToolEvent};

/// The tools that the model is told of. Each call is checked again.
pub async fn offer(run: &Run<'_>, exposure: Exposure) -> Vec<ToolSpec> {
    specs(&run.into(), exposure).await
}

/// Whether this run's speaker could have had the result. The store has checked the audience.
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
