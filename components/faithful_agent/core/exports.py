"""The module that defines each public name. It is imported when the name is first used."""

HOMES = {
    "Ablation": "faithful_agent.pipeline.flows.ablation",
    "Answer": "faithful_agent.core.agent",
    "Contract": "faithful_agent.serving.contract",
    "Guard": "faithful_agent.tools.guard.verdict",
    "Observation": "faithful_agent.core.agent",
    "Recorder": "faithful_agent.data.recorder",
    "Retraining": "faithful_agent.pipeline.flows.retraining",
    "guae": "faithful_agent.method.advantages",
    "load_agent": "faithful_agent.serving.agents",
    "register_dialect": "faithful_agent.core.dialect",
    "register_estimator": "faithful_agent.method.advantages",
    "register_reader": "faithful_agent.data.sources",
    "register_reward": "faithful_agent.method.reward.terms",
    "register_trap": "faithful_agent.method.traps.edits",
}
