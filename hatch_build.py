"""Puts the shipped models in the wheel. An editable install reads them from the checkout instead."""

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ShippedModels(BuildHookInterface):
    def initialize(self, version, build_data):
        if version != "editable":
            build_data["force_include"]["model_repository"] = "metalith_core/model_repository"
