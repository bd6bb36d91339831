import numpy as np
import pytest

from offnominal_agent.onboarding import channel_roles

NOISE = np.random.default_rng(0).normal(size=2000)


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        (
            ["motor_load", "shaft_rpm", "ambient_temp", "bearing_temp"],
            ["motor_load", "shaft_rpm", "ambient_temp"],
        ),
        (["Amb_WindSpeed_Est", "Amb_WindSpeed", "Amb_WindDir", "ReactPwr"], ["Amb_WindSpeed"]),
        (["zone1_temp_sp", "zone2_setpoint", "zone1_temp"], ["zone1_temp_sp", "zone2_setpoint"]),
        (["power_supply_voltage", "load_cell", "high_speed_bearing_temp", "power_factor"], None),
        (["load", "speed"], None),
    ],
)
def test_conditions_are_a_short_list_and_only_ever_suggested(channels, expected):
    found = [(each.value, each.active) for each in channel_roles.conditions(channels)]
    assert found == ([(expected, False)] if expected else [])


@pytest.mark.parametrize(
    ("name", "readings", "active"),
    [
        ("wind_direction_deg", 345 + NOISE, [True]),
        ("heading", 15 + NOISE, [True]),
        ("phase_angle", (355 + 9 * NOISE) % 360 - 180, [True]),
        ("Wa_avg", 30 * NOISE % 360, [False]),
        ("wind_direction", 120 + NOISE, []),
        ("pitch_angle", 9 * NOISE, []),
        ("valve_angle", abs(20 * NOISE), []),
        ("heading", 0.5 * NOISE % (2 * np.pi), []),
        ("belt_direction", 1.0 * (NOISE > 0), []),
        ("crank_angle", 30 * NOISE % 720, []),
        ("heading", NOISE * np.nan, []),
        ("oven_temp", 345 + NOISE, []),
    ],
)
def test_an_angle_is_set_where_its_name_and_its_readings_agree(name, readings, active):
    assert [each.active for each in channel_roles.angles([name], readings[:, None])] == active
