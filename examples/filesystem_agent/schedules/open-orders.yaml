name: open-orders
cron: "30 8 * * mon-fri"
timezone: Europe/London
input: Which orders are not delivered yet?
