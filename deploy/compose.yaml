# The agent with a broker, Prometheus, Alertmanager and Grafana. docs/operations.md gives the steps.
# Nothing starts until .env sets both passwords, and every port is on loopback until it says otherwise.
name: offnominal

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-offnominal: &offnominal
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  environment:
    MQTT_PASSWORD: ${MQTT_PASSWORD:?set it in deploy/.env}
  volumes:
    - ./site:/site:ro
    - data:/data

services:
  agent:
    <<: *offnominal
    depends_on: [mosquitto]
    stop_grace_period: 45s
    ports: ["${PAGE_ADDRESS:-127.0.0.1}:8750:8750"]

  retrain:
    <<: *offnominal
    # Sundays between 03:00 and 04:00 UTC. One long sleep would start again at each reboot.
    command:
      - sh
      - -c
      - while sleep 3600; do [ "$$(date +%u%H)" != 703 ] || nice -n 19 offnominal-train retrain; done
    cpu_shares: 2
    oom_score_adj: 500
    healthcheck:
      disable: true

  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    entrypoint: [sh, /mosquitto/config/start.sh]
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?set it in deploy/.env}
    # It saves its queues as it stops.
    stop_grace_period: 60s
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - broker:/mosquitto/data
    ports: ["${MQTT_ADDRESS:-127.0.0.1}:1883:1883"]

  # It has no log-in, so it has no port. Grafana's Explore page runs queries.
  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --storage.tsdb.retention.size=5GB
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  # It has no log-in either. It can say what the agent cannot: that the agent is down.
  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1}:3000:3000"]

volumes:
  data:
  broker:
  prometheus:
  alertmanager:
  grafana:
