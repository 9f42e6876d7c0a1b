"""The table of sinks."""

from typing import Annotated

from pydantic import Field

from ettflow.daemon.sinks.lines import FileSink, StdoutSink
from ettflow.daemon.sinks.mqtt import MqttSink
from ettflow.daemon.sinks.webhook import WebhookSink

AnySink = Annotated[FileSink | StdoutSink | MqttSink | WebhookSink, Field(discriminator="type")]
