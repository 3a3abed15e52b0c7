# frozen_string_literal: true

module HeapscopeAgent
  # The words that `Routes` may keep in the name of a request. They are common in routes, and tell nothing about a
  # person. Each is listed in the singular.
  ROUTE_WORDS = %w[
    about accept account action activate activity add address admin alert all analytics answer api app application approve archive
    article asset attachment audit auth authorize autocomplete avatar backup badge balance basket batch billing blob blog board book
    booking branch browse build bulk cable cache calendar callback campaign cancel card cart catalog catalogue category change channel
    charge chart chat check checkout client close collection comment commit company complete config confirm confirmation connect contact
    content conversation convert copy count country coupon course create csv current customer dashboard data debug delete delivery
    deploy destroy detail device diff digest doc document download draft edit email employee entry error event export favicon favorite
    feature feed feedback file filter folder follow follower form forum gallery generate graph graphql group health healthz help history
    home hook image import inbox index info integration internal inventory invitation invite invoice issue item job json key label
    latest leak legal library like link list listing live location log login logout lookup mail manage map me media member membership
    menu merge message meta metric new news note notification oauth offer open order organization overview page password payment payout
    pdf permission photo ping plan player policy poll post preference preview price pricing print privacy process product profile
    project public publish purchase query question queue quote rating ready receipt recent record refresh refund register registration
    release remove render reply report repository request reservation reset resource restore result review robots role room rpc rss run
    sale save schedule score search send service session setting setup share shipment shipping shop show sign sign_in sign_out sign_up
    signin signup site sitemap slow start stat static statistic status stock stop store stream submit subscribe subscription summary
    support survey sync system tag task team template tenant term test thread thumbnail ticket timeline token tool topic track
    transaction transfer unsubscribe up update upload usage user validate verify version video view vote wallet webhook widget wiki
    work workflow workspace xml
  ].to_h { |word| [word, true] }.freeze
end
