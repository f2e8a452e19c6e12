name: open-orders
cron: "30 8 * * mon-fri"
timezone: Europe/London
input: Which orders are not delivered yet?
# deliver: ${SLACK_WEBHOOK}   # gets the answer, or word of a failure or a pause
